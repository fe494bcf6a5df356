"""A pipeline's run. At its end it hands all its targets to the gate, with its quarantined rows.

A run that fails, is stopped or is killed changes no target.
"""

import asyncio
from typing import Any

from lastgood.assets.context import Context
from lastgood.chassis.db.database import Row, Transaction
from lastgood.chassis.errors import Problem
from lastgood.chassis.jobs.models import JobError, JobRecord, JobStatus
from lastgood.chassis.jobs.worker import Attempt
from lastgood.chassis.processes.children import Children
from lastgood.events.contracts import PipelineFailed, RunCompleted
from lastgood.events.outbox import Outbox
from lastgood.run.input_changes import mark_seen
from lastgood.run.pipelines import run_records
from lastgood.run.pipelines.appending.appender import Appender
from lastgood.run.pipelines.appending.history import write_ledger
from lastgood.run.pipelines.appending.ledger import ATTACHMENTS
from lastgood.run.pipelines.appending.rules import Step
from lastgood.run.pipelines.definition.ir import Join
from lastgood.run.pipelines.definition.topology import below, in_order
from lastgood.run.pipelines.models import Definition, RunRecord
from lastgood.run.pipelines.nodes.runner import Nodes
from lastgood.run.pipelines.running import causes, target_versions
from lastgood.run.pipelines.running.changes import change_of
from lastgood.run.pipelines.running.kept_files import keep_only
from lastgood.run.pipelines.running.reading import Fixed, Reading
from lastgood.run.pipelines.running.repeating import repeat, run_to_repeat
from lastgood.run.pipelines.running.tally import NodeFailed, Tally
from lastgood.run.pipelines.running.undoing import FOLLOWED
from lastgood.run.pipelines.running.whole_run import WholeRun
from lastgood.run.starting import Reason, RunRequest, Starting, lags_behind
from lastgood.tables import versions
from lastgood.tables.derived import episodes
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.derived.storage import LIVE_ASSETS, assets
from lastgood.tables.files.store import Store, StoredFile
from lastgood.tables.publishing.gate import Gate
from lastgood.tables.publishing.models import Ending
from lastgood.tables.versions import Manifest


class Runs:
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
        self._outbox = Outbox(context)

    async def run(self, attempt: Attempt) -> None:
        job, request = attempt.job, RunRequest.model_validate(attempt.job.payload)
        asset, row, inputs = await self._starting.begin(job)
        definition, folder = Definition.model_validate(row.definition), self._store.attempt_folder(job)
        fixed = await self._reading.fix(asset, definition.ir, inputs, definition.targets, folder)
        about = dict(request) | {"irVersion": definition.ir_version}
        if request.reason is Reason.CHANGED and lags_behind(fixed.opened, asset):
            async with self._context.db.transaction() as tx:
                await self._context.jobs.finish(tx, job, about | {"nodes": [], "skipped": "would_mix_loads"})
            return
        tally = Tally(
            in_order(definition.ir), lambda progress, so_far: attempt.report(progress, about | so_far)
        )
        nodes = Nodes(self._context, self._children, definition.ir, folder)
        if job.payload.get("forget_missed_files"):
            fixed.forget_missed_files()
        appender = Appender(nodes, fixed.makings, fixed.ledgers, fixed.missed)
        run = WholeRun(nodes, tally, fixed.tables, fixed.before, appender)
        is_on_change = request.reason is Reason.CHANGED
        last = await run_to_repeat(self._context, asset.owner_id, definition, fixed) if is_on_change else None
        record = await self._record(run, definition, fixed, last)
        written = {} if record.failure else run.written
        ledgers = {} if record.failure else await self._write_ledgers(run, record)
        keys = {*record.keys, *ledgers.values(), *(key for flow in written.values() for key in flow.keys)}
        await self._store.keep(keys & fixed.borrowed)
        files = await keep_only(self._store, job, keys, fixed.files)
        manifests = {} if record.failure else _manifests(job, run, record, fixed, files, ledgers)
        if not record.failure:
            record = record.model_copy(update={"unchanged": _unchanged(run, fixed, manifests)})
        change = change_of(
            asset.id,
            job.id,
            record,
            _ending(record, about | {"nodes": tally.shown}),
            written=manifests,
            before=fixed.target_versions.values(),
            files=files,
            read=[each.version for each in fixed.opened],
        )
        verdict = await self._gate.judge(job, change)
        async with self._context.db.transaction() as tx:
            row = await self._lifecycle.lock(tx, asset)
            await self._gate.settle(tx, job, change, verdict)
            await mark_seen(tx, row.id, {table_id: each.version for table_id, each in change.inputs.items()})
            await self._report(tx, job, row, record)

    async def on_abort(self, tx: Transaction, job: JobRecord) -> None:
        await self._context.jobs.set_result(tx, job, {"nodes": []})
        if job.error and (row := await tx.first(LIVE_ASSETS.where(assets.c.id == job.asset_id))):
            definition, now = Definition.model_validate(row.definition), self._context.clock()
            failure = causes.explain(Problem(job.error.code, job.error.message), now)
            record = RunRecord(
                ir_version=definition.ir_version, document=definition.document, failure=failure
            )
            await run_records.save(
                tx, job, JobStatus.FAILED, run_records.Saving(run_id=job.id, record=record), now
            )
            await self._report(tx, job, row, record)

    async def _record(
        self, run: WholeRun, definition: Definition, fixed: Fixed, last: RunRecord | None
    ) -> RunRecord:
        ending: dict[str, Any]
        try:
            if last:
                repeat(run, last, fixed)
            else:
                await run.run()
            for target in definition.ir.targets:
                current, start = fixed.target_versions.get(target.id), fixed.starts.get(target.id)
                if current and not (start and start.written == current.written):
                    run.tally.say(target, FOLLOWED)
            ending = {"targets": definition.targets} | _for_replays(run, definition)
        except NodeFailed as failed:
            ending = {
                "failed_node": failed.node_id,
                "failure": causes.explain(failed.problem, self._context.clock()),
            }
        for node in definition.ir.sources:
            if node.id in fixed.sources:
                run.tally.add(node, rows_kept_aside=fixed.sources[node.id].rows_kept_aside)
        return RunRecord(
            ir_version=definition.ir_version,
            document=definition.document,
            nodes=run.tally.nodes,
            sources={
                node_id: each if run.quarantine else each.model_copy(update={"flow": None})
                for node_id, each in fixed.sources.items()
            },
            quarantine=run.quarantine,
            **ending,
        )

    async def _write_ledgers(self, run: WholeRun, record: RunRecord) -> dict[str, str]:
        """The keys of their files, by target node."""
        keys = {}
        for node in run.nodes.ir.targets:
            if appended := run.appended.get(node.id):
                path = run.nodes.new_folder() / "appended.json.gz"
                await asyncio.to_thread(write_ledger, target_versions.ledger_of(record, node, appended), path)
                keys[node.id] = self._store.key(path)
        return keys

    async def _report(self, tx: Transaction, job: JobRecord, row: Row, record: RunRecord) -> None:
        health = await episodes.record(tx, row, record.failure)
        if record.failure is None:
            return await self._outbox.add(tx, RunCompleted(**health, job_id=job.id))
        last_good = (await versions.current(tx, [row.id])).get(row.id)
        event = PipelineFailed(
            **health,
            **record.failure.model_dump(include={"code", "cause", "failed_at"}, by_alias=False),
            job_id=job.id,
            node_id=record.failed_node,
            watched=RunRequest.model_validate(job.payload).watched,
            last_good_at=last_good.created_at if last_good else None,
        )
        return await self._outbox.add(tx, event)


def _ending(record: RunRecord, result: dict[str, Any]) -> Ending:
    if record.failure:
        error = JobError(
            code=record.failure.code, message=causes.failed_at(record.failed_node, record.failure)
        )
        return Ending(status=JobStatus.FAILED, result=result, error=error)
    return Ending(
        status=JobStatus.COMPLETED_WITH_ERRORS if record.waiting else JobStatus.COMPLETED, result=result
    )


def _for_replays(run: WholeRun, definition: Definition) -> dict[str, Any]:
    further = below(definition.ir, run.quarantine)
    return {
        "joined": {
            node.id: ([run.flows[node.left]], [run.flows[node.right]])
            for node in further
            if isinstance(node, Join)
        },
        "upserted": {
            definition.targets[node.id]: [run.flows[node.input]]
            for node in definition.ir.targets
            if node.mode != "replace" and node in further
        },
    }


def _manifests(
    job: JobRecord,
    run: WholeRun,
    record: RunRecord,
    fixed: Fixed,
    files: dict[str, StoredFile],
    ledgers: dict[str, str],
) -> dict[str, Manifest]:
    """By table. A target that the run leaves as it was has none."""
    manifests = {
        record.targets[node.id]: target_versions.after_run(
            job.id,
            record,
            node,
            run.written[node.id],
            fixed.starts.get(node.id),
            run.appended.get(node.id),
            files,
            {ATTACHMENTS[node.mode]: files[ledgers[node.id]]} if node.id in ledgers else {},
            fixed.stand_ins,
        )
        for node in run.nodes.ir.targets
    }
    return {table_id: each for table_id, each in manifests.items() if each}


def _unchanged(run: WholeRun, fixed: Fixed, manifests: dict[str, Manifest]) -> dict[str, int]:
    same = [
        fixed.target_versions[node_id] for node_id, each in run.appended.items() if each.step is Step.SAME
    ]
    return {each.asset_id: each.version for each in same if each.asset_id not in manifests}
