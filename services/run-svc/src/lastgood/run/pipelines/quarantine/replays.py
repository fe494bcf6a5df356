"""The replay job. Rows leave quarantine in the transaction that adds them to the targets, so each lands exactly once."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lastgood.assets.context import Context
from lastgood.chassis.db.database import Transaction
from lastgood.chassis.errors import Conflict, NotFound
from lastgood.chassis.jobs.models import JobError, JobRecord, JobStatus
from lastgood.chassis.jobs.worker import Attempt
from lastgood.chassis.processes.children import Children
from lastgood.chassis.processes.parsers import in_parser
from lastgood.run.pipelines import run_records
from lastgood.run.pipelines.definition import recipes
from lastgood.run.pipelines.models import Definition
from lastgood.run.pipelines.nodes.runner import Nodes
from lastgood.run.pipelines.quarantine.consistency import Consistency
from lastgood.run.pipelines.quarantine.replay import Replay, replayed_nodes
from lastgood.run.pipelines.quarantine.replay_rules import RUN_AGAIN, refusal
from lastgood.run.pipelines.run_records import StoredRun
from lastgood.run.pipelines.running import causes, target_versions
from lastgood.run.pipelines.running.changes import change_of
from lastgood.run.pipelines.running.kept_files import keep_only
from lastgood.run.pipelines.running.reading import Reading, files_of, flow_of
from lastgood.run.pipelines.running.tally import NodeFailed, Tally
from lastgood.run.pipelines.running.target_versions import Writing
from lastgood.run.starting import Starting
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.files.store import Store, StoredFile
from lastgood.tables.publishing import holds
from lastgood.tables.publishing.gate import Gate
from lastgood.tables.publishing.models import Ending
from lastgood.tables.versions import Manifest, Version
from lastgood.tables.withholding import is_withheld

REPLAY = "pipeline_replay"

_EXPIRED = f"That run's quarantined rows are past the retention, and have been removed. {RUN_AGAIN}"


class Replays:
    def __init__(
        self, context: Context, gate: Gate, lifecycle: Lifecycle, reading: Reading, children: Children
    ) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._reading = reading
        self._children = children
        self._starting = Starting(context, lifecycle)
        self._store = Store.of(context)
        self._gate = gate

    async def replayable(self, pipeline_id: str, run_id: str, definition: Definition) -> StoredRun:
        """A replay's id stands for the run that it replayed."""
        job = await self._context.jobs.get(run_id)
        if job.asset_id != pipeline_id:
            raise NotFound("run")
        async with self._context.db.read() as db:
            run = await run_records.get(db, job.payload.get("replayOf", run_id))
        if run is None:
            ended = (
                f"is {job.status}" if job.status in (JobStatus.HELD, JobStatus.DISCARDED) else "didn't finish"
            )
            raise Conflict("replay_refused", f"That run {ended}, so it has no quarantined rows.")
        if reason := await self.refusal(run, definition):
            raise Conflict("replay_refused", reason)
        return run

    async def refusal(self, run: StoredRun, definition: Definition) -> str | None:
        current = await self._reading.target_versions(definition.targets)
        tables = {each.asset_id: each for each in current.values()}
        if reason := await in_parser(refusal, run.id, run.record, definition, tables):
            return reason
        async with self._context.db.read() as db:
            held = await holds.waiting(db, tables)
        if any([(await self._context.jobs.get(each)).kind != REPLAY for each in set(held.values())]):
            return "A later run is held for review. Release or discard it first."
        if await is_withheld(
            self._context.catalog, *(each.provenance for each in run.record.sources.values())
        ):
            return f"That run read with access that has since been narrowed. {RUN_AGAIN}"
        return _EXPIRED if run.has_expired else None

    async def run(self, attempt: Attempt) -> None:
        job = attempt.job
        asset, row, inputs = await self._starting.begin(job)
        definition = Definition.model_validate(row.definition)
        run = await self.replayable(asset.id, job.payload["replayOf"], definition)
        about = {"reason": "replay", "irVersion": definition.ir_version, "replayOf": run.id}
        current = await self._reading.target_versions(definition.targets)
        replay = await self._replay(
            run,
            definition,
            inputs,
            current,
            self._store.attempt_folder(job),
            lambda progress, more: attempt.report(progress, about | more),
        )
        try:
            await replay.run()
        except NodeFailed as failed:
            failure = causes.explain(failed.problem, self._context.clock())
            error = JobError(
                code=failure.code,
                message=f"{causes.failed_at(failed.node_id, failure)} The rows stay in quarantine.",
            )
            async with self._context.db.transaction() as tx:
                await self._context.jobs.finish(
                    tx, job, about | {"nodes": replay.tally.shown, "replayed": []}, JobStatus.FAILED, error
                )
            return
        keys = {*replay.record.keys, *(key for flow in replay.written.values() for key in flow.keys)}
        files = await keep_only(self._store, job, keys, run.files | files_of(current.values()))
        result = about | {
            "nodes": replay.tally.shown,
            "replayed": [each.model_dump(mode="json") for each in replay.summaries],
        }
        status = JobStatus.COMPLETED_WITH_ERRORS if replay.record.waiting else JobStatus.COMPLETED
        change = change_of(
            asset.id,
            run.id,
            replay.record,
            Ending(status=status, result=result),
            written=_changed(run.id, definition, inputs, replay, current, files),
            before=current.values(),
            files=files,
        )
        verdict = await self._gate.judge(job, change)
        async with self._context.db.transaction() as tx:
            await self._lifecycle.lock(tx, asset)
            if (present := await run_records.get(tx, run.id)) is None or present.has_expired:
                raise Conflict("replay_refused", _EXPIRED)
            await self._gate.settle(tx, job, change, verdict)

    async def rehearse(
        self, run: StoredRun, definition: Definition, inputs: Mapping[str, str], folder: Path
    ) -> str | None:
        """Why a replay under this definition wouldn't work, found by making it in `folder`."""
        if reason := await self.refusal(run, definition):
            return reason
        current = await self._reading.target_versions(definition.targets)
        replay = await self._replay(run, definition, inputs, current, folder, lambda *_: None)
        try:
            await replay.run()
        except NodeFailed as failed:
            cause = causes.explain(failed.problem, self._context.clock()).cause
            return f"The node {failed.node_id} would fail because {cause}."
        return None

    async def _replay(
        self,
        run: StoredRun,
        definition: Definition,
        inputs: Mapping[str, str],
        current: Mapping[str, Version],
        folder: Path,
        report: Callable[[float, dict[str, Any]], None],
    ) -> Replay:
        await self._store.fetched(*(run.files | files_of(current.values())).values())
        nodes = Nodes(self._context, self._children, definition.ir, folder, f"r{run.record.replays + 1}.")
        tally = Tally(replayed_nodes(nodes, run.record), report)
        before = {node_id: flow_of(version) for node_id, version in current.items()}
        consistency = Consistency(
            lambda ir: Nodes(self._context, self._children, ir, nodes.new_folder()),
            definition.ir,
            inputs,
            run.record,
        )
        return Replay(nodes, tally, inputs, definition.targets, run.record, before, consistency)

    async def on_abort(self, tx: Transaction, job: JobRecord) -> None:
        await self._context.jobs.set_result(
            tx, job, {"replayOf": job.payload["replayOf"], "nodes": [], "replayed": []}
        )


def _changed(
    run_id: str,
    definition: Definition,
    inputs: dict[str, str],
    replay: Replay,
    current: dict[str, Version],
    files: dict[str, StoredFile],
) -> dict[str, Manifest]:
    """A replay that brings a target nothing makes no version of it."""
    changed, digests = {}, recipes.digests(definition.ir, inputs)
    for node_id, flow in replay.written.items():
        before = current[node_id]
        missing = target_versions.quarantined_above(definition.ir, replay.record, node_id)
        missing += replay.record.passed_by.get(before.asset_id, 0)
        writing = Writing.model_validate(before.details).model_copy(
            update={
                "run_id": run_id,
                "is_replay": True,
                "rows_quarantined": missing,
                "rows_read": 0,
                "may_repeat_rows": False,
            }
        )
        if node_id in replay.up_to_date:
            writing = writing.model_copy(update={"definition": digests[node_id]})
        manifest = target_versions.manifest_of(
            before.asset_id, writing, flow, missing, files, before.attachments
        )
        if not target_versions.is_same(manifest, before):
            changed[before.asset_id] = manifest
    return changed
