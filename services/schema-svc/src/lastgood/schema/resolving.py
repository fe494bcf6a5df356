"""Waits for the users of a changed column to be mended, and says when a change is over."""

from collections.abc import Sequence

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.assets.owners import Standing, Standings, by_service
from lastgood.assets.schemas import AssetIds
from lastgood.chassis.db.database import Reader, Transaction
from lastgood.events.contracts import SchemaResolved
from lastgood.events.outbox import Outbox
from lastgood.schema.models import ChangeRecord
from lastgood.schema.readers import downstream_of
from lastgood.schema.resolution import code_digests, is_mended, was_acted_on
from lastgood.schema.storage import awaited_users, schema_changes

_CHANGES_LOOKED_BACK = 50

_NEWEST_FIRST = schema_changes.select().order_by(schema_changes.c.version.desc())
_WAITING = sa.select(awaited_users.c.source_id).filter_by(asset_id=sa.bindparam("user_id")).distinct()


async def recent_changes(db: Reader, source_id: str) -> list[ChangeRecord]:
    rows = await db.all(_NEWEST_FIRST.filter_by(source_id=source_id).limit(_CHANGES_LOOKED_BACK))
    return [ChangeRecord.model_validate(row) for row in rows]


async def await_users(tx: Transaction, record: ChangeRecord) -> None:
    change = {"source_id": record.source_id, "version": record.version, "changed_at": record.changed_at}
    await tx.insert_all_new(awaited_users, [change | {"asset_id": each} for each in record.code_digests])


async def sources_awaiting(db: Reader, asset_id: str) -> list[str]:
    return sorted(row.source_id for row in await db.all(_WAITING, user_id=asset_id))


async def mended_changes(context: Context, source_id: str) -> list[ChangeRecord]:
    """If a service doesn't answer this raises, and the job waits."""
    awaited = sa.select(awaited_users.c.version).filter_by(source_id=source_id)
    async with context.db.read() as db:
        rows = await db.all(
            _NEWEST_FIRST.filter_by(source_id=source_id).where(schema_changes.c.version.in_(awaited))
        )
    if not rows:
        return []
    digests = code_digests(await downstream_of(context, source_id))
    records = [each for each in map(ChangeRecord.model_validate, rows) if was_acted_on(each, digests)]
    standings: dict[str, Standing] = {}
    for service, ids in by_service({id_ for each in records for id_ in each.code_digests}).items():
        standings |= (await context.peers.ask(service, "/standing", AssetIds(ids=ids), Standings)).found
    return [each for each in records if is_mended(each, digests, standings)]


async def resolve(
    context: Context, tx: Transaction, organization_id: str, records: Sequence[ChangeRecord]
) -> None:
    for each in records:
        await tx.run(awaited_users.delete().filter_by(source_id=each.source_id, version=each.version))
        event = SchemaResolved(
            organization_id=organization_id, asset_id=each.source_id, change_id=each.id, version=each.version
        )
        await Outbox(context).add(tx, event)
