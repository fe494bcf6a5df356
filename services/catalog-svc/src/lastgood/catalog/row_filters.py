"""A row filter is tried when it is saved, and on each new version of its table. Whoever set one that fails is told."""

from collections.abc import Collection

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.assets.owners import Episode
from lastgood.assets.schemas import Asset
from lastgood.catalog.storage import assets, grants
from lastgood.chassis.calls.peers import DEADLINE_SECONDS
from lastgood.chassis.db.database import Reader, Row, Transaction
from lastgood.chassis.errors import Problem
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.jobs.worker import Attempt
from lastgood.events.contracts import RowFilterFailed, RowFiltersWork, TablePublished
from lastgood.events.outbox import Outbox
from lastgood.tables.row_filters import FilterFaults, FilterTrial

TRY_FILTERS = "try_filters"

_FILTERED = grants.select().where(
    grants.c.asset_id == sa.bindparam("table_id"), grants.c.row_filter.is_not(None)
)


async def require_working(context: Context, asset: Asset, condition: str) -> None:
    """Whoever may share a table can read all of it, so the error may quote a cell."""
    if not asset.kind.is_table:
        raise Problem("invalid_row_filter", "Only a grant on a table can have a row filter.")
    if fault := (await _faults(context, asset.id, [condition])).get(condition):
        raise Problem("invalid_row_filter", f"The row filter doesn't work on {asset.name}. {fault}")


async def on_published(context: Context, tx: Transaction, event: TablePublished) -> None:
    if await tx.first(_FILTERED.limit(1), table_id=event.asset_id):
        await try_soon(context, tx, event.organization_id, event.asset_id)


async def try_soon(context: Context, tx: Transaction, organization_id: str, table_id: str) -> None:
    await context.jobs.ensure(tx, TRY_FILTERS, organization_id=organization_id, asset_id=table_id)


async def try_all(context: Context, attempt: Attempt) -> None:
    job = attempt.job
    async with context.db.read() as db:
        conditions = {each.row_filter for each in await db.all(_FILTERED, table_id=job.asset_id)}
    faults = await _faults(context, job.asset_id, conditions)
    async with context.db.transaction() as tx:
        await tx.lock(job.asset_id)
        failing = [
            each for each in await tx.all(_FILTERED, table_id=job.asset_id) if each.row_filter in faults
        ]
        fails = grants.c.grantee_id.in_([each.grantee_id for each in failing])
        await tx.run(grants.update().filter_by(asset_id=job.asset_id).values(row_filter_fails=fails))
        await _report(context, tx, job, failing)
        await context.jobs.finish(tx, job, {})


async def episodes(db: Reader, table_ids: Collection[str]) -> dict[str, Episode]:
    live = sa.select(assets.c.id, assets.c.filter_sequence).where(
        assets.c.id.in_(table_ids), ~assets.c.deleted
    )
    return {row.id: Episode.at(row.filter_sequence) for row in await db.all(live)}


async def _report(context: Context, tx: Transaction, job: JobRecord, failing: Collection[Row]) -> None:
    """One more filter that fails is a new episode, since someone else may have set it."""
    last = (await episodes(tx, [job.asset_id])).get(job.asset_id)
    has_begun = any(not each.row_filter_fails for each in failing)
    if last is None or not (has_begun or (last.failing and not failing)):
        return
    now = Episode.at(last.sequence + 1 + (has_begun and last.failing))
    await tx.run(assets.update().filter_by(id=job.asset_id).values(filter_sequence=now.sequence))
    about = {"organization_id": job.organization_id, "asset_id": job.asset_id, **dict(now)}
    set_by = sorted({each.row_filter_set_by for each in failing if each.row_filter_set_by})
    await Outbox(context).add(
        tx,
        RowFilterFailed.model_validate(about | {"set_by": set_by, "grants": len(failing)})
        if failing
        else RowFiltersWork.model_validate(about),
    )


async def _faults(context: Context, table_id: str, conditions: Collection[str]) -> dict[str, str]:
    if not conditions:
        return {}
    trial = FilterTrial(table_id=table_id, conditions=list(conditions)).model_dump(mode="json")
    seconds = DEADLINE_SECONDS + context.settings.query_seconds * len(conditions)
    answer = await context.peers.call("view", "POST", "/internal/filter-faults", trial, seconds=seconds)
    return FilterFaults.model_validate(answer).found
