"""Removes handled events and finished jobs once they are old and nothing needs them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from lastgood.chassis.context import Context
from lastgood.chassis.jobs.records import LIVE, JobStatus
from lastgood.chassis.storage import jobs
from lastgood.events.received import State
from lastgood.events.storage import received_events

BATCH = 1000

_LATEST = sa.select(jobs.c.id).where(
    jobs.c.number.in_(sa.select(sa.func.max(jobs.c.number)).group_by(jobs.c.asset_id).correlate(None))
)


async def prune(context: Context, needed_jobs: Sequence[sa.Select[str]]) -> bool:
    """A batch of each, so that no other writer waits long. True if there may be more."""
    before = context.clock() - timedelta(seconds=context.settings.history_retention_seconds)
    unneeded = sa.except_(_ended(before), _LATEST, *needed_jobs)
    removed = [
        await _remove(context, jobs, unneeded),
        await _remove(context, received_events, _handled(before)),
    ]
    return BATCH in removed


def _ended(before: datetime) -> sa.Select[str]:
    return sa.select(jobs.c.id).where(
        jobs.c.finished_at < before, jobs.c.status.not_in((*LIVE, JobStatus.HELD))
    )


def _handled(before: datetime) -> sa.Select[str]:
    events = received_events.c
    return sa.select(events.id).where(events.state == State.HANDLED, events.received_at < before)


async def _remove(context: Context, table: sa.Table, query: sa.Select[str] | sa.CompoundSelect[str]) -> int:
    async with context.db.read() as db:
        ids = await db.values(query.limit(BATCH))
    if ids:
        async with context.db.transaction() as tx:
            await tx.run(table.delete().where(table.c.id.in_(ids)))
    return len(ids)
