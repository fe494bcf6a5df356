"""What is stored of a sender's destination, and of what each table there holds. A sender is a connector or a destination."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from lastgood.api.connectors import DeliveredTable, DestinationKind, ShownDestination
from lastgood.assets.context import Context
from lastgood.assets.schemas import Access, AssetKind
from lastgood.chassis.db.database import Reader, Row, Transaction
from lastgood.chassis.schemas import Shape
from lastgood.ingest.destinations import health, watches
from lastgood.ingest.destinations.schemas import Held, TrustRow
from lastgood.ingest.storage import (
    LEAVING,
    LIVE_SOURCES,
    connectors,
    deliveries,
    destination_tables,
    destinations,
    sources,
)
from lastgood.ingest.syncing.schemas import TableChoice
from lastgood.tables import versions
from lastgood.tables.versions import Manifest

DELIVER = "deliver"
TRUST = "trust"
"""The kind of job that only writes `lastgood_trust`. People aren't shown it."""

_SENDERS = {AssetKind.CONNECTOR: connectors, AssetKind.DESTINATION: destinations}


class StoredDestination(Shape):
    kind: DestinationKind
    sealed_url: str
    """Empty after a restore that couldn't tell whether it had been removed since."""
    address: str
    error_tables: bool


def destination_of(sender: Row) -> StoredDestination | None:
    return StoredDestination.model_validate(sender.destination) if sender.destination else None


def without_secrets(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: stored.get(name) for name in ("kind", "address", "errorTables")}


async def sender_row(db: Reader, asset_id: str) -> Row | None:
    """None for a deleted one, and for any other asset."""
    table = _SENDERS.get(AssetKind.of(asset_id))
    return None if table is None else await db.first(table.select().filter_by(id=asset_id, deleted_at=None))


async def chosen(db: Reader, destination_id: str) -> Sequence[Row]:
    own = destination_tables.select().filter_by(destination_id=destination_id)
    return await db.all(own.order_by(destination_tables.c.position))


async def _table_ids(db: Reader, sender_id: str) -> list[str]:
    synced = LIVE_SOURCES.where(sources.c.connector_id == sender_id, sources.c.is_synced)
    return [each.id for each in await db.all(synced)] + [
        each.table_id for each in await chosen(db, sender_id)
    ]


async def rely_on(tx: Transaction, destination_id: str, owner_id: str, accesses: Iterable[Access]) -> None:
    for each in accesses:
        own = destination_tables.update().filter_by(destination_id=destination_id, table_id=each.asset.id)
        await tx.run(own.values(reliance=each.reliance(owner_id).model_dump(mode="json")))


def content_of(manifest: Manifest) -> str:
    return manifest.written.keys


async def held(db: Reader, sender_id: str, address: str) -> dict[str, Held]:
    """By source id, including tables that have left the sender: their names there stay taken."""
    rows = await db.all(deliveries.select().filter_by(connector_id=sender_id, address=address))
    return {row.source_id: Held.model_validate(row.held) for row in rows}


async def deliveries_made(db: Reader, sender_id: str) -> defaultdict[str, set[str]]:
    """The latest ids for each source, by any address, since two may lead to one table."""
    made = defaultdict[str, set[str]](set)
    for row in await db.all(deliveries.select().filter_by(connector_id=sender_id)):
        made[row.source_id].update(Held.model_validate(row.held).deliveries)
    return made


async def deliveries_of_others(
    db: Reader, sender_id: str, table_ids: Collection[str]
) -> tuple[defaultdict[str, set[str]], defaultdict[str, set[str]]]:
    """By table, the ids of those by senders that deliver it no more, and by those that still do."""
    former, rivals = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    others = (deliveries.c.source_id.in_(list(table_ids)), deliveries.c.connector_id != sender_id)
    for row in await db.all(deliveries.select().where(*others)):
        found = rivals if await _still_delivers(db, row) else former
        found[row.source_id].update(Held.model_validate(row.held).deliveries)
    return defaultdict(set, {id_: each - rivals[id_] for id_, each in former.items()}), rivals


async def _still_delivers(db: Reader, delivery: Row) -> bool:
    sender_id, table_id = delivery.connector_id, delivery.source_id
    sender = await sender_row(db, sender_id)
    if not (sender and sender.destination and sender.destination["address"] == delivery.address):
        return False
    synced = sources.select().filter_by(id=table_id, connector_id=sender_id, is_synced=True)
    listed = destination_tables.select().filter_by(destination_id=sender_id, table_id=table_id)
    return bool(await db.first(synced) or await db.first(listed))


async def addresses(db: Reader, sender_id: str) -> Sequence[str]:
    return await db.values(sa.select(deliveries.c.address).filter_by(connector_id=sender_id).distinct())


async def forget_told(
    tx: Transaction, sender_id: str, address: str, table_ids: Collection[str] | None = None
) -> None:
    await tx.lock(sender_id)
    told = {
        id_: each.model_copy(update={"told": None})
        for id_, each in (await held(tx, sender_id, address)).items()
        if each.told and (table_ids is None or id_ in table_ids)
    }
    await note(tx, sender_id, address, told)


async def note_told(tx: Transaction, sender_id: str, address: str, rows: Iterable[TrustRow]) -> None:
    await tx.lock(sender_id)
    there = await held(tx, sender_id, address)
    told = {
        row.asset_id: each.model_copy(
            update={"told": row, "was_told": True, "version": row.version, "data_as_of": row.data_as_of}
        )
        for row in rows
        if (each := there[row.asset_id]).told != row
    }
    await note(tx, sender_id, address, told)


async def note(tx: Transaction, sender_id: str, address: str, tables: Mapping[str, Held]) -> None:
    for source_id, each in tables.items():
        own = {"connector_id": sender_id, "address": address, "source_id": source_id}
        await tx.upsert(deliveries, **own, held=each.model_dump(mode="json"))


async def redirect(
    context: Context, tx: Transaction, sender: Row, destination: dict[str, Any] | None
) -> None:
    """A new address may lead to the same tables, so they keep their names. What they hold is no longer known."""
    table = _SENDERS[AssetKind.of(sender.id)]
    await tx.run(table.update().filter_by(id=sender.id).values(destination=destination))
    old, new = (
        destination_of(sender),
        StoredDestination.model_validate(destination) if destination else None,
    )
    if old and (new is None or new.address != old.address) and await held(tx, sender.id, old.address):
        payload = {LEAVING: sender.destination}
        await context.jobs.add(
            tx, TRUST, organization_id=sender.organization_id, asset_id=sender.id, payload=payload
        )
    if new is None:
        await watches.end(tx, sender.id)
        if await sender_row(tx, sender.id):
            await health.recovered(context, tx, sender)
    else:
        await watches.start(tx, sender, context.clock())
        await watches.update(tx, sender.id, due_at=None)
    if new is None or (old and old.address == new.address):
        return
    earlier = await held(tx, sender.id, old.address) if old and old.kind is new.kind else {}
    known = {id_: each.model_copy(update={"is_inherited": True}) for id_, each in earlier.items()}
    known |= await held(tx, sender.id, new.address)
    await note(tx, sender.id, new.address, {id_: each.in_doubt() for id_, each in known.items()})


async def behind(db: Reader, connector: Row, source_ids: Collection[str]) -> list[str]:
    """Those whose current version the destination doesn't have."""
    if (destination := destination_of(connector)) is None:
        return []
    there = {id_: each.content for id_, each in (await held(db, connector.id, destination.address)).items()}
    return [
        id_
        for id_, each in (await versions.current(db, source_ids)).items()
        if there.get(id_) != content_of(each)
    ]


async def catch_up(context: Context, tx: Transaction, connector_id: str, source_id: str) -> None:
    """Queues a delivery for a table's new version, unless the watcher follows the table and so does that."""
    connector = await sender_row(tx, connector_id)
    if connector and (destination := destination_of(connector)):
        there = (await held(tx, connector_id, destination.address)).get(source_id)
        if not (there and there.is_followed):
            await context.jobs.ensure(
                tx, DELIVER, organization_id=connector.organization_id, asset_id=connector_id
            )


async def note_if_level(
    context: Context, tx: Transaction, connector_id: str, source_ids: Collection[str]
) -> None:
    connector = await tx.one(connectors.select().filter_by(id=connector_id))
    if not await behind(tx, connector, source_ids):
        await note_delivered(context, tx, connector)


async def note_delivered(context: Context, tx: Transaction, sender: Row) -> None:
    """Ends a run of failed deliveries, unless the destination lacks rows that it refused, or its trust is wrong."""
    if watches.trust_error(await watches.get(tx, sender.id)):
        return
    await watches.update(tx, sender.id, failures=0, due_at=None)
    if short := await lacking(tx, sender, await _table_ids(tx, sender.id)):
        await health.failed(context, tx, sender, health.ROWS_REFUSED, list(short))
    else:
        await health.recovered(context, tx, sender)


async def lacking(db: Reader, sender: Row, source_ids: Collection[str]) -> dict[str, int]:
    """For each table whose current version was delivered without some of its rows, how many."""
    destination = destination_of(sender)
    there = await held(db, sender.id, destination.address) if destination else {}
    if AssetKind.of(sender.id) is AssetKind.DESTINATION:
        return {id_: each.lacking for id_, each in there.items() if id_ in source_ids and each.lacking}
    counts = {
        id_: each.row_count - (there[id_].rows or 0)
        for id_, each in (await versions.current(db, there.keys() & set(source_ids))).items()
        if there[id_].content == content_of(each)
    }
    return {id_: count for id_, count in counts.items() if count > 0}


async def shown(db: Reader, connector: Row, tables: Mapping[str, TableChoice]) -> ShownDestination | None:
    if (destination := destination_of(connector)) is None:
        return None
    there, lagging = await held(db, connector.id, destination.address), await behind(db, connector, tables)
    short = await lacking(db, connector, tables)
    return ShownDestination(
        **dict(destination),
        tables=[
            DeliveredTable(
                name=choice.name,
                table=each.layout.table,
                renamed_columns=each.layout.renamed,
                rows=each.rows,
                lacking=short.get(source_id, 0),
                is_level=source_id not in lagging and each.content is not None,
                delivered_at=each.delivered_at,
            )
            for source_id, choice in tables.items()
            if (each := there.get(source_id))
        ],
    )
