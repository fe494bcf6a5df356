"""Takes a defence away, to show that the checker notices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lastgood.chassis.errors import Conflict
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.jobs.queue import JobQueue
from lastgood.chassis.storage import jobs
from tools.postgres import Postgres

_CONSTRAINTS = {
    "fence": [
        ("table_versions", "one_version_per_job", "ingest view run"),
        ("pipeline_runs", "pipeline_runs_pkey", "run"),
    ],
    "dedupe": [
        ("received_events", "each_event_is_received_once", "catalog ingest schema view run scheduler notify"),
        ("notices", "one_notice_per_failure", "notify"),
    ],
}


def _remove_fence() -> None:
    """A write to a job no longer asks whether its attempt still holds the job."""

    async def unfenced(
        queue: JobQueue, tx: Any, job: JobRecord, *also: Any, due_in: float | None = None, **values: Any
    ) -> JobRecord:
        await tx.lock(job.asset_id)
        if due_in is not None:
            values["due_seconds"] = queue.db.seconds() + due_in
        row = await tx.first(jobs.update().where(jobs.c.id == job.id, *also).values(**values).returning(jobs))
        return JobRecord.model_validate(row) if row else job

    JobQueue._fenced = unfenced  # type: ignore[method-assign, assignment]


def _forget_stored_failures() -> None:
    """Notify no longer looks for the notice that a failure has already."""
    from lastgood.notify.incidents import Incidents

    _answer(Incidents, "_stored", [])


def _judge_no_kpi() -> None:
    """The gate no longer asks how far a candidate would move a KPI."""
    from lastgood.tables.publishing.gate import Gate

    _answer(Gate, "_judged_kpis", [])


def _vouch_for_everything() -> None:
    """A receipt no longer says that something above it is held or has changed."""
    from lastgood.view.receipts import trust

    findings, unsaid = trust.findings, ("load_held", "catching_up")
    trust.findings = lambda *given, **named: [
        each for each in findings(*given, **named) if each.code not in unsaid
    ]


def _accept_late_decisions() -> None:
    """A decision that comes second is answered as if it had been made."""
    from lastgood.tables.publishing.decisions import Decisions

    decide = Decisions.decide

    async def lenient(decisions: Decisions, person: Any, job_id: str, *more: Any) -> Any:
        try:
            return await decide(decisions, person, job_id, *more)
        except Conflict as conflict:
            if conflict.code != "already_decided":
                raise
            return (await decisions._context.jobs.get(job_id)).public()

    Decisions.decide = lenient  # type: ignore[method-assign, assignment]


def _tell_of_no_hold() -> None:
    """Notify no longer hears that something is held."""
    from lastgood.events.contracts import LoadHeld
    from lastgood.events.outbox import Outbox

    add = Outbox.add

    async def unless_held(outbox: Outbox, tx: Any, event: Any) -> None:
        if not isinstance(event, LoadHeld):
            await add(outbox, tx, event)

    Outbox.add = unless_held  # type: ignore[method-assign, assignment]


def _compare_no_closed_rows() -> None:
    from lastgood.tables.publishing.closed_changes import ClosedChanges

    _answer(ClosedChanges, "_compare", None)


def _read_sign_offs_as_of_now() -> None:
    """A query of a sign-off gets today's versions."""
    from lastgood.view.past_tables import PastTables

    async def as_of_now(past: PastTables, person: Any, workspace_id: Any, names: Any, _: str) -> Any:
        return await past.as_of(person, workspace_id, names, past._context.clock())

    PastTables.signed = as_of_now  # type: ignore[method-assign, assignment]


def _append_twice() -> None:
    """A version names the rows of its newest file twice."""
    from lastgood.ingest.adding.stacks import Stacks

    add = Stacks.add

    async def twice(stacks: Stacks, job: Any, source_id: str, base: Any, new: Any) -> Any:
        addition = await add(stacks, job, source_id, base, new)
        if (made := addition.manifest) is None:
            return addition
        return replace(addition, manifest=made.model_copy(update={"files": [*made.files, *new.own.files]}))

    Stacks.add = twice  # type: ignore[method-assign, assignment]


def _deliver_held_rows() -> None:
    """A sync delivers before it looks at the gate's verdict."""
    from lastgood.ingest.connectors.sync_jobs import SyncJobs
    from lastgood.tables.publishing.models import Verdict

    deliver: Any = SyncJobs._deliver

    async def regardless(*given: Any) -> Any:
        *others, verdict = given
        return (await deliver(*others, Verdict()))[0], verdict

    SyncJobs._deliver = regardless  # type: ignore[method-assign]


def _deliver_no_release() -> None:
    """Only a sync changes a connector's destination."""
    from lastgood.ingest.delivering.senders import ConnectorSender

    ConnectorSender.is_due = lambda *_, **__: False  # type: ignore[method-assign]


def _answer(owner: type, method: str, answer: object) -> None:
    async def fixed(*_: Any) -> object:
        return answer

    setattr(owner, method, fixed)


DEFENCES: dict[str, tuple[Callable[[], None], str]] = {
    "fence": (_remove_fence, "catalog ingest schema view run scheduler notify"),
    "dedupe": (_forget_stored_failures, "notify"),
    "limits": (_judge_no_kpi, "ingest view run"),
    "receipts": (_vouch_for_everything, "view"),
    "one-decision": (_accept_late_decisions, "ingest view run"),
    "hold-notices": (_tell_of_no_hold, "ingest view run"),
    "closings": (_compare_no_closed_rows, "ingest"),
    "sign-offs": (_read_sign_offs_as_of_now, "view"),
    "append-once": (_append_twice, "ingest"),
    "gate-first": (_deliver_held_rows, "ingest"),
    "catch-up": (_deliver_no_release, "ingest"),
}
"""How each is taken away, and in which services."""


def remove(without: str, service: str) -> None:
    """In a replica, before it serves."""
    if without in DEFENCES and service in DEFENCES[without][1].split():
        DEFENCES[without][0]()


def drop_constraints(without: str, postgres: Postgres, prefix: str) -> None:
    """After the migrations."""
    for table, constraint, services in _CONSTRAINTS.get(without, ()):
        for service in services.split():
            postgres.sql(f"ALTER TABLE {table} DROP CONSTRAINT {constraint}", database=f"{prefix}_{service}")
