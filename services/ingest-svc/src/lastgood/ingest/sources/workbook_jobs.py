"""A workbook's load is the job of one sheet's source, whose readers may be unable to open the other sheets."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.chassis.jobs.models import Job
from lastgood.ingest.storage import sources

_OF_NO_SHEET = ("hold", "superseded")
_CAUSE_WITHHELD = "The file could not be loaded. Whoever can open every sheet of its workbook can see why."

_own = sources.alias("own").c
_OTHER_SHEETS = sa.select(_own.id, sources.c.id).where(
    _own.workbook_id == sources.c.workbook_id, _own.id != sources.c.id, sources.c.deleted_at.is_(None)
)


async def as_seen_by(context: Context, user_id: str, jobs: Sequence[Job]) -> list[Job]:
    """Without the sheets that the person can't open. Whoever sent the file sees all of it."""
    loads = {each.id: each for each in jobs if each.kind == "load" and each.requested_by != user_id}
    sheets = {
        id_: {sheet["sourceId"] for sheet in each.result.get("sheets", ())} for id_, each in loads.items()
    }
    if failed := [each for each in loads.values() if each.error]:
        async with context.db.read() as db:
            pairs = await db.all(_OTHER_SHEETS.where(_own.id.in_({each.asset_id for each in failed})))
        sheets |= {job.id: {other for own, other in pairs if own == job.asset_id} for job in failed}
    openable = await context.catalog.accesses(user_id, {each for ids in sheets.values() for each in ids})
    return [_without(each, sheets.get(each.id, set()) - openable.keys()) for each in jobs]


def _without(job: Job, closed: Collection[str]) -> Job:
    if not closed:
        return job
    if job.error:
        return job.model_copy(update={"error": job.error.model_copy(update={"message": _CAUSE_WITHHELD})})
    result, ids = job.result, [each["sourceId"] for each in job.result["sheets"]]
    # If the file lacked the job's own sheet, the report is that of the first.
    if job.asset_id not in ids and ids[0] in closed:
        result = {name: result[name] for name in _OF_NO_SHEET if name in result}
    shown = [each for each in job.result["sheets"] if each["sourceId"] not in closed]
    return job.model_copy(update={"result": result | {"sheets": shown}})
