"""Follows each table's versions in order, and records every change with its event exactly once.

Events come twice, late and out of order, so one is only a hint to go and read the history from the table's service.
"""

import asyncio
import logging
from dataclasses import dataclass, replace

from lastgood.api.column_changes import Change
from lastgood.assets.context import Context
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.db.database import Transaction
from lastgood.chassis.ids import new_id
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.jobs.worker import Attempt, NotYet
from lastgood.chassis.processes.parsers import TooComplex, in_parser
from lastgood.events.contracts import AssetDeleted, Event, TablePublished
from lastgood.events.outbox import Outbox
from lastgood.reader.columns import folded
from lastgood.schema import resolution, resolving
from lastgood.schema.comparison import Baseline, compare
from lastgood.schema.impact import Downstream, Use, assess, changes_meaning
from lastgood.schema.models import ChangeRecord, announcement
from lastgood.schema.readers import downstream_of
from lastgood.schema.storage import awaited_users, baselines, schema_changes
from lastgood.tables.column_history import ColumnHistory, HistoryQuestion, LoadedColumns
from lastgood.tables.judging import BrokenColumns, ColumnQuestion, Shift, ShiftQuestion

log = logging.getLogger(__name__)

COMPARE = "compare"
_TRACING_SECONDS = 120
# A call between services has 10.
_JUDGING_SECONDS = 8


@dataclass(frozen=True)
class Position:
    seen_version: int = 0
    baseline: Baseline | None = None


class Follower:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._outbox = Outbox(context)

    async def on_published(self, tx: Transaction, event: TablePublished) -> None:
        if event.kind is AssetKind.SOURCE or event.columns_changed:
            await self._ensure_job(tx, event)
        if event.kind is AssetKind.TARGET:
            await self.on_user_changed(tx, event)

    async def on_user_changed(self, tx: Transaction, event: Event) -> None:
        """It may have been the last that a change had broken."""
        for source_id in await resolving.sources_awaiting(tx, event.asset_id):
            await self._context.jobs.ensure(
                tx, COMPARE, organization_id=event.organization_id, asset_id=source_id
            )

    async def on_deleted(self, tx: Transaction, event: AssetDeleted) -> None:
        """The job does the forgetting, so that a comparison under way can't write after it."""
        # In this order, a job that ends between the two reads is seen by its baseline.
        if await self._context.jobs.any_live(tx, [event.asset_id]) or await tx.first(
            baselines.select().where(baselines.c.source_id == event.asset_id)
        ):
            await self._ensure_job(tx, event)
        await self.on_user_changed(tx, event)

    async def run(self, attempt: Attempt) -> None:
        job = attempt.job
        position = await self._position(job.asset_id)
        while True:
            history = await self._history(job.asset_id, position.seen_version)
            for load in history.loads:
                position = await self._advance(job, position, load)
            if not history.more:
                break
        mended = [] if history.deleted else await resolving.mended_changes(self._context, job.asset_id)
        async with self._context.db.transaction() as tx:
            await self._context.jobs.finish(tx, job, {"seenVersion": position.seen_version})
            await resolving.resolve(self._context, tx, job.organization_id, mended)
            if history.deleted:
                for table in (baselines, schema_changes, awaited_users):
                    await tx.run(table.delete().where(table.c.source_id == job.asset_id))

    async def judge(self, question: ColumnQuestion) -> BrokenColumns:
        """What a load that isn't published yet would break, after any that haven't been compared yet. It stores nothing."""
        position = await self._position(question.source_id)
        baseline, seen = position.baseline, position.seen_version
        while seen < question.load.version:
            loads = (await self._history(question.source_id, seen)).loads
            for load in loads:
                baseline = (await asyncio.to_thread(compare, baseline, load)).baseline
            seen = loads[-1].version if loads else question.load.version
        change = (await asyncio.to_thread(compare, baseline, question.load)).change or Change()
        return BrokenColumns(
            removed=change.removed, retyped=[each.name for each in change.retyped if each.is_breaking]
        )

    async def judge_shift(self, question: ShiftQuestion) -> Shift:
        downstream = await downstream_of(self._context, question.table_id)
        try:
            changes = bool(downstream.codes) and await in_parser(
                changes_meaning, downstream, question.before, question.after, seconds=_JUDGING_SECONDS
            )
        except TooComplex:
            changes = True
        return Shift(changes_meaning=changes)

    async def _history(self, table_id: str, after_version: int) -> ColumnHistory:
        asked = HistoryQuestion(source_id=table_id, after_version=after_version)
        return await self._context.peers.ask(
            AssetKind.of(table_id).service, "/column-history", asked, ColumnHistory
        )

    async def _ensure_job(self, tx: Transaction, event: Event) -> None:
        await self._context.jobs.ensure(
            tx, COMPARE, organization_id=event.organization_id, asset_id=event.asset_id
        )

    async def _position(self, source_id: str) -> Position:
        async with self._context.db.read() as db:
            row = await db.first(baselines.select().where(baselines.c.source_id == source_id))
        if row is None:
            return Position()
        return Position(row.seen_version, row.baseline and Baseline.model_validate(row.baseline))

    async def _advance(self, job: JobRecord, position: Position, load: LoadedColumns) -> Position:
        comparison = await asyncio.to_thread(compare, position.baseline, load)
        record, undone = None, list[ChangeRecord]()
        # What a derived table's change breaks files its own notice, as does the load that caused it.
        is_announced = AssetKind.of(job.asset_id) is AssetKind.SOURCE
        if position.baseline and comparison.baseline and comparison.change:
            uses, digests = await self._uses(job.asset_id, position.baseline, comparison.change)
            broken = {folded(name) for name in comparison.change.broken_columns}
            record = ChangeRecord(
                id=new_id("chg"),
                source_id=job.asset_id,
                version=load.version,
                changed_at=load.loaded_at,
                requested_by=load.requested_by,
                change=comparison.change,
                uses=uses,
                lost=[each for each in position.baseline.columns if folded(each.name) in broken],
                code_digests={
                    use.asset_id: digests[use.asset_id]
                    for use in uses
                    if use.columns and use.asset_id in digests
                },
            )
            async with self._context.db.read() as db:
                earlier = await resolving.recent_changes(db, job.asset_id) if is_announced else []
            undone = resolution.undone(record, comparison.baseline, earlier)
            record = record.model_copy(update={"is_undo": resolution.is_undo(record, undone)})
        reached = Position(load.version, comparison.baseline)
        async with self._context.db.transaction() as tx:
            await _move(tx, job.asset_id, position, reached)
            if record:
                stored = record.model_dump(mode="json", by_alias=False) | {"changed_at": record.changed_at}
                await tx.insert(schema_changes, **stored)
            if record and is_announced:
                await self._outbox.add(tx, announcement(record, job.organization_id, load.connector_owner_id))
                await resolving.resolve(self._context, tx, job.organization_id, undone)
                if not record.is_undo:
                    await resolving.await_users(tx, record)
        if comparison.skipped:
            log.info("Version %d of %s is not compared: %s", load.version, job.asset_id, comparison.skipped)
        return reached

    async def _uses(
        self, source_id: str, baseline: Baseline, change: Change
    ) -> tuple[list[Use], dict[str, str]]:
        """With a digest of the code that they were found in."""
        if not change.broken_columns:
            return [], {}
        downstream = await downstream_of(self._context, source_id)
        return await self._assess(downstream, baseline, change), resolution.code_digests(downstream)

    async def _assess(self, downstream: Downstream, baseline: Baseline, change: Change) -> list[Use]:
        columns = [each.name for each in baseline.columns]
        try:
            return await in_parser(assess, downstream, columns, change, seconds=_TRACING_SECONDS)
        except TooComplex:
            log.warning(
                "The readers of %s are too complex to trace, so their text is matched", downstream.source_id
            )
            untraced = replace(downstream, may_parse=False)
            return await in_parser(assess, untraced, columns, change, seconds=_TRACING_SECONDS)


async def _move(tx: Transaction, source_id: str, start: Position, end: Position) -> None:
    """An attempt that lost its lease may still be running. Of the two, only one gets past each version."""
    values = {
        "seen_version": end.seen_version,
        "baseline": end.baseline and end.baseline.model_dump(mode="json"),
    }
    if start.seen_version == 0:
        moved = await tx.insert_new(baselines, source_id=source_id, **values)
    else:
        at_start = (baselines.c.source_id == source_id, baselines.c.seen_version == start.seen_version)
        moved = await tx.run(baselines.update().where(*at_start).values(values)) > 0
    if not moved:
        raise NotYet
