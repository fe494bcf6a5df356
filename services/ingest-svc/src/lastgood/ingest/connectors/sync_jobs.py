"""The sync job. A child writes each table's next version, and one transaction makes them all current, with their cursors.

Until that commit nothing has changed, so a stop or a crash needs no repair and a repeat can double nothing. Only a
destination switches just before it, because its refusal must fail the table. The watcher takes back what isn't published.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from lastgood.api.sources import Match
from lastgood.assets.context import Context
from lastgood.chassis.db.database import Reader, Transaction
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.jobs.worker import Attempt
from lastgood.chassis.processes.children import Children
from lastgood.events.contracts import SyncFinished
from lastgood.events.outbox import Outbox
from lastgood.ingest.connectors import error_log, models
from lastgood.ingest.connectors.results import as_result, ending
from lastgood.ingest.destinations.delivery import Deliverer, Parcel
from lastgood.ingest.destinations.models import destination_of, note_if_level, sender_row
from lastgood.ingest.destinations.outcomes import with_delivery
from lastgood.ingest.mending.mender import Mender
from lastgood.ingest.notes import flaws_of
from lastgood.ingest.reports import LoadDetails
from lastgood.ingest.storage import LIVE_SOURCES, SYNC, sources
from lastgood.ingest.syncing.schemas import (
    FILE_LIST,
    HASHES,
    PACKS,
    NewVersion,
    SyncState,
    SyncTask,
    TableChoice,
    TableOutcome,
    TableTask,
)
from lastgood.tables import versions
from lastgood.tables.files.store import Store, StoredFile
from lastgood.tables.provenance import Provenance
from lastgood.tables.publishing.closed_changes import is_closed_since
from lastgood.tables.publishing.gate import Gate
from lastgood.tables.publishing.models import Candidate, Change, Ending, Verdict
from lastgood.tables.storage import file_checks
from lastgood.tables.versions import Manifest, Version


@dataclass(frozen=True)
class Staged:
    task: TableTask
    base: Version | None
    outcome: TableOutcome
    manifest: Manifest | None


class SyncJobs:
    def __init__(self, context: Context, gate: Gate, store: Store, children: Children) -> None:
        self._context = context
        self._store = store
        self._children = children
        self._outbox = Outbox(context)
        self._gate = gate
        self._mender = Mender(context, store, children)

    async def run(self, attempt: Attempt) -> None:
        job = attempt.job
        connector, row, choices, before = await models.for_job(self._context, job.asset_id)
        async with self._context.db.read() as db:
            matches = await models.last_matches(db, choices)
        tables = [
            await self._task(job, id_, choice, before.get(id_), matches.get(id_))
            for id_, choice in choices.items()
        ]
        task = SyncTask(
            models.stored_visit(self._context, row),
            tables,
            job.payload.get("full", False),
            self._context.clock(),
        )
        found = await self._children.run(
            "sync", task, seconds=self._context.settings.load_seconds, progress=attempt.report
        )
        staged = []
        for table, outcome in zip(tables, map(TableOutcome.model_validate, found), strict=True):
            base = before.get(table.source_id)
            new = outcome.version
            manifest = (
                await self._manifest(table, new, outcome.match, base, connector.owner_id) if new else None
            )
            manifest = manifest and await self._mender.carry(job, table.source_id, base, manifest)
            staged.append(Staged(table, base, outcome, manifest))

        verdict = await self._gate.judge(job, _change(staged))
        async with self._context.db.read() as db:
            sender = await sender_row(db, job.asset_id)
        if destination := sender and destination_of(sender):
            deliverer = Deliverer(self._context, self._children, attempt, destination)
            staged, verdict = await self._deliver(job, deliverer, task, connector.name, staged, verdict)
        while not await self._settle(job, staged, verdict):
            staged, verdict = await self._judged_again(job, staged)

    async def _judged_again(self, job: JobRecord, staged: list[Staged]) -> tuple[list[Staged], Verdict]:
        async with self._context.db.read() as db:
            staged = [each for each in staged if await _still_wanted(db, each)]
        return staged, await self._gate.judge(job, _change(staged))

    async def _deliver(
        self,
        job: JobRecord,
        deliverer: Deliverer,
        task: SyncTask,
        name: str,
        staged: list[Staged],
        verdict: Verdict,
    ) -> tuple[list[Staged], Verdict]:
        """A table that the destination doesn't take isn't published here either, and the rest are judged without it."""

        async def without_failed(staged: list[Staged], verdict: Verdict) -> tuple[list[Staged], Verdict]:
            kept = [
                replace(each, manifest=None) if found[each.task.source_id].error else each for each in staged
            ]
            return kept, verdict if kept == staged else await self._gate.judge(job, _change(kept))

        found = await deliverer.stage(
            [_parcel(each, verdict) for each in staged],
            task.visit.location,
            afresh=job.payload.get("full", False),
        )
        staged, verdict = await without_failed(staged, verdict)
        errors = {each.task.source_id: each.outcome.errors for each in staged}
        # Staging can take long, and a closing or a rollback may have come meanwhile.
        async with self._context.db.read() as db:
            stands = await _stands(db, staged, verdict)
        if not stands:
            staged, verdict = await self._judged_again(job, staged)
        going = () if verdict.at_fault else [each.task.source_id for each in staged]
        found = {
            id_: each if id_ in going else each.model_copy(update={"staging": None})
            for id_, each in found.items()
        }
        found = await deliverer.switch(found, errors, name)
        staged, verdict = await without_failed(staged, verdict)
        return [
            replace(each, outcome=with_delivery(each.outcome, found[each.task.source_id])) for each in staged
        ], verdict

    async def _settle(self, job: JobRecord, staged: Sequence[Staged], verdict: Verdict) -> bool:
        """False if the verdict must be found again."""
        async with self._context.db.transaction() as tx:
            for asset_id in sorted([job.asset_id, *(each.task.source_id for each in staged)]):
                await tx.lock(asset_id)
            if not await _stands(tx, staged, verdict):
                return False
            await self._gate.settle(tx, job, _change(staged), verdict)
            await error_log.record(tx, job, [error for each in staged for error in each.outcome.errors])
            if any(each.outcome.result.delivered for each in staged):
                source_ids = [each.task.source_id for each in staged]
                await note_if_level(self._context, tx, job.asset_id, source_ids)
            for each in staged:
                outcome, error = each.outcome, each.outcome.result.error
                marks: dict[str, object] = {
                    "last_load_failed": outcome.result.status == "failed",
                    "rows_hidden": error is not None and error.code == "rows_hidden",
                }
                # A new version's match counts only once that is published.
                if outcome.match and not outcome.version:
                    marks["last_match"] = outcome.match.model_dump(mode="json")
                await tx.run(sources.update().filter_by(id=each.task.source_id).values(marks))
        return True

    async def on_abort(self, tx: Transaction, job: JobRecord) -> None:
        """The sync as a whole failed or was stopped, so each table did."""
        choices = (await models.tables_of(tx, [job.asset_id]))[job.asset_id]
        outcomes = [
            task.failure(job.error.code, job.error.message)
            if job.error
            else TableOutcome(result=task.result("stopped"))
            for task in [await self._task(job, id_, choice, None) for id_, choice in choices.items()]
        ]
        await self._context.jobs.set_result(tx, job, as_result([each.result for each in outcomes]))
        await error_log.record(tx, job, [error for each in outcomes for error in each.errors])
        if job.error:
            await tx.run(sources.update().where(sources.c.id.in_(choices)).values(last_load_failed=True))

    async def on_end(self, tx: Transaction, job: JobRecord) -> None:
        if job.kind == SYNC:
            event = SyncFinished(
                organization_id=job.organization_id,
                asset_id=job.asset_id,
                job_id=job.id,
                status=job.status,
                code=job.error.code if job.error else None,
                scheduled="tick" in job.payload,
            )
            await self._outbox.add(tx, event)

    async def _task(
        self,
        job: JobRecord,
        source_id: str,
        choice: TableChoice,
        base: Version | None,
        match: Match | None = None,
    ) -> TableTask:
        state = base and LoadDetails.model_validate(base.details).sync_state
        rejected = base and base.attachments.get("rejected")
        parts = await self._store.fetched_unless_lost(*base.files) if base else []
        known = await self._store.fetched_unless_lost(rejected) if rejected else []
        hashes = await self._store.fetched_unless_lost(*_numbered(base, HASHES)) if base else None
        folder = await self._remembered_folder(base) if base else []
        return TableTask(
            source_id,
            choice,
            SyncState.model_validate(state) if state else None,
            parts or [],
            known[0] if known else None,
            self._store.attempt_folder(job) / source_id,
            is_damaged=parts is None or known is None,
            hashes=hashes or (),
            match=match,
            file_list=folder[0] if folder else None,
            packs=folder[1:],
        )

    async def _remembered_folder(self, base: Version) -> list[Path]:
        """Its list of files and its packs. Nothing if any of its files is lost, which reading the folder again heals."""
        if FILE_LIST not in base.attachments or not await self._store.fetched_unless_lost(*base.every_file):
            return []
        # A replica can still have its copy of a file that the store has lost.
        async with self._context.db.read() as db:
            if await db.value(sa.select(file_checks.c.damaged).filter_by(asset_id=base.asset_id)):
                return []
        return [self._store.path(each) for each in (base.attachments[FILE_LIST], *_numbered(base, PACKS))]

    async def _manifest(
        self, task: TableTask, new: NewVersion, match: Match | None, base: Version | None, owner_id: str
    ) -> Manifest:
        attachments = new.attachments
        files = {self._store.path(each): each for each in (base.every_file if base else ())}
        written = [path for path in dict.fromkeys([*new.parts, *attachments.values()]) if path not in files]
        files |= zip(written, await self._store.make_durable(written), strict=True)
        details = LoadDetails(
            report=new.report,
            file_name="",
            options=task.choice.options.given() if task.choice.options else {},
            memory=new.state.memory,
            sync_state=new.state.model_dump(mode="json"),
            is_increment=new.is_increment,
            last_match=match,
            first_removal=new.first_removal,
            current_rows=new.current_rows,
            connector_owner_id=owner_id,
        )
        return Manifest(
            columns=new.report.columns,
            row_count=new.report.rows_loaded,
            files=[files[path] for path in new.parts],
            attachments={name: files[path] for name, path in attachments.items()},
            details=details.model_dump(mode="json"),
            provenance=Provenance(flaws=flaws_of(task.source_id, new.report)),
        ).following(base)


def _numbered(version: Version, prefix: str) -> list[StoredFile]:
    return [file for name, file in sorted(version.attachments.items()) if name.startswith(prefix)]


async def _still_wanted(db: Reader, staged: Staged) -> bool:
    """Its table may have left the connector meanwhile, come back with other rows, or been rolled back."""
    source_id = staged.task.source_id
    now = (await versions.current(db, [source_id])).get(source_id)
    is_synced = await db.first(LIVE_SOURCES.where(sources.c.id == source_id, sources.c.is_synced))
    return is_synced is not None and (now and now.version) == (staged.base and staged.base.version)


async def _stands(db: Reader, staged: Sequence[Staged], verdict: Verdict) -> bool:
    """No table has dropped out or been closed since the verdict."""
    are_wanted = all([await _still_wanted(db, each) for each in staged])
    return are_wanted and not await is_closed_since(db, _change(staged), verdict)


def _change(staged: Sequence[Staged]) -> Change:
    results = [each.outcome.result for each in staged]
    status, error = ending(results)
    return Change(
        candidates=[
            Candidate.of(each.task.source_id, each.base, each.manifest) for each in staged if each.manifest
        ],
        ending=Ending(status=status, result=as_result(results), error=error),
        confirmed=[each.source_id for each in results if not each.error],
    )


def _parcel(staged: Staged, verdict: Verdict) -> Parcel:
    """A table with nothing new is delivered too, in case the destination is behind."""
    task, new = staged.task, staged.outcome.version
    if verdict.at_fault or staged.outcome.result.error:
        return Parcel.synced(task.source_id, task.choice, None)
    return Parcel.synced(
        task.source_id,
        task.choice,
        staged.manifest or staged.base,
        upserted_into=staged.base if new and new.is_increment else None,
        repeats=staged.base if task.source_id in verdict.unchanged else None,
    )
