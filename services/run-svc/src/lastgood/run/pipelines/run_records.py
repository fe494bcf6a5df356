"""Where runs are stored. A run's files are kept until a later run has taken its place, and for the retention after."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from lastgood.chassis.db.database import Reader, Transaction
from lastgood.chassis.db.json_fields import FieldsOf
from lastgood.chassis.jobs.models import JobRecord, JobStatus
from lastgood.chassis.schemas import Shape
from lastgood.run.pipelines.models import RunRecord
from lastgood.run.storage import pipeline_runs
from lastgood.tables.files.store import StoredFile
from lastgood.tables.storage import current_versions, table_versions


@dataclass(frozen=True)
class StoredRun:
    id: str
    pipeline_id: str
    number: int
    status: JobStatus
    finished_at: datetime
    record: RunRecord
    files: dict[str, StoredFile]
    has_expired: bool


_RUNS = (
    sa.select(pipeline_runs, table_versions.c.attachments, table_versions.c.retired_at)
    .select_from(pipeline_runs)
    .outerjoin(current_versions.join(table_versions), current_versions.c.asset_id == pipeline_runs.c.id)
    .order_by(pipeline_runs.c.number.desc())
    .limit(1)
)


async def get(db: Reader, run_id: str) -> StoredRun | None:
    return await _first(db, pipeline_runs.c.id == run_id)


async def latest_with_errors(db: Reader, pipeline_id: str) -> StoredRun | None:
    return await _first(
        db, pipeline_runs.c.pipeline_id == pipeline_id, pipeline_runs.c.status != JobStatus.COMPLETED
    )


async def failed_lately(db: Reader, pipeline_id: str) -> list[RunRecord]:
    """Since the last run that wrote."""
    runs = pipeline_runs.c
    own = runs.pipeline_id == pipeline_id
    wrote = await db.value(sa.select(sa.func.max(runs.number)).where(own, runs.status != JobStatus.FAILED))
    found = await db.values(sa.select(runs.record).where(own, runs.number > (wrote or 0)))
    return [RunRecord.model_validate(each) for each in found]


async def is_latest(db: Reader, run: StoredRun) -> bool:
    later = (pipeline_runs.c.pipeline_id == run.pipeline_id, pipeline_runs.c.number > run.number)
    return not await db.first(sa.select(pipeline_runs.c.id).where(*later).limit(1))


async def ever_failed_at(db: Reader, pipeline_id: str, node_id: str) -> bool:
    failed = FieldsOf(pipeline_runs.c.record)["nodes"][node_id]["rowsFailed"].as_integer() > 0
    return bool(
        await db.first(
            sa.select(pipeline_runs.c.id).filter_by(pipeline_id=pipeline_id).where(failed).limit(1)
        )
    )


class Saving(Shape):
    run_id: str
    record: RunRecord


async def save(tx: Transaction, job: JobRecord, status: JobStatus, run: Saving, now: datetime) -> None:
    """A failed run takes the place only of other failed ones: the last run that wrote can still be replayed."""
    record = run.record.model_dump(mode="json")
    if run.run_id != job.id:
        await tx.run(pipeline_runs.update().filter_by(id=run.run_id).values(record=record))
        return
    await let_go(tx, job.asset_id, now, only_failed=status is JobStatus.FAILED)
    await tx.insert(
        pipeline_runs,
        id=job.id,
        pipeline_id=job.asset_id,
        number=job.number,
        status=status,
        finished_at=now,
        record=record,
    )


async def let_go(tx: Transaction, pipeline_id: str, now: datetime, *, only_failed: bool = False) -> None:
    runs = sa.select(pipeline_runs.c.id).filter_by(pipeline_id=pipeline_id)
    runs = runs.filter_by(status=JobStatus.FAILED) if only_failed else runs
    held = (table_versions.c.asset_id.in_(runs), table_versions.c.superseded_at.is_(None))
    await tx.run(table_versions.update().where(*held).values(superseded_at=now))


async def _first(db: Reader, *which: sa.ColumnElement[bool]) -> StoredRun | None:
    row = await db.first(_RUNS.where(*which))
    if row is None:
        return None
    return StoredRun(
        row.id,
        row.pipeline_id,
        row.number,
        JobStatus(row.status),
        row.finished_at,
        RunRecord.model_validate(row.record),
        {key: StoredFile.model_validate(file) for key, file in (row.attachments or {}).items()},
        row.retired_at is not None,
    )
