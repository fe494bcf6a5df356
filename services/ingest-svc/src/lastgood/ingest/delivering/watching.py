"""Compares each sender's warehouse with what it should have, and queues the job that brings it level.

It asks only Lastgood's own services, so a warehouse that is level is never woken.
"""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.chassis.db.database import OUTAGES, Row, Transaction
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.loops import Loop
from lastgood.chassis.set_backs import never_beyond
from lastgood.events import contracts
from lastgood.events.contracts import Event
from lastgood.ingest.delivering import trust
from lastgood.ingest.delivering.senders import Sender, sender_of
from lastgood.ingest.destinations import watches
from lastgood.ingest.destinations.models import DELIVER, TRUST
from lastgood.ingest.destinations.schemas import TrustRow
from lastgood.ingest.storage import delivery_watches
from lastgood.tables.publishing.rechecks import Handlers

log = logging.getLogger(__name__)

# For what sends no event here, such as a changed grant.
PERIOD = timedelta(seconds=15)

_HINTS = (
    contracts.TablePublished,
    contracts.ViewRebuilt,
    contracts.ViewRebuildFailed,
    contracts.LoadHeld,
    contracts.LoadDecided,
    contracts.TableOverdue,
    contracts.PipelineFailed,
    contracts.RunStopped,
    contracts.AssetDeleted,
    contracts.AssetHandedOver,
)
_watch = delivery_watches.c


def job_for(sender: Sender, rows: Sequence[TrustRow], watch: Row, now: datetime) -> str | None:
    """After a failure it waits for something new, or for its pause to end."""
    is_paused = watch.due_at and now < watch.due_at and watch.tried == sender.digest
    if not is_paused and sender.is_due(has_failed=watch.failures > 0 and not watch.trust_error):
        return DELIVER
    if watch.trust_error:
        return None if is_paused else TRUST
    return TRUST if any(each != sender.held[each.asset_id].told for each in rows) else None


class Watcher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.stirred: set[str] = set()
        """Organizations in which something has happened. A handler that wrote this down could deadlock with a job."""
        self.loop = Loop(watches.WATCH_SIGNAL, self._step)
        self.on_set_back = [
            never_beyond(_watch.look_at, PERIOD),
            never_beyond(_watch.due_at, watches.LONGEST_PAUSE),
        ]

    def beside(self, handlers: Handlers) -> Handlers:
        async def hear(tx: Transaction, event: Any) -> None:
            if own := handlers.get(type(event)):
                await own(tx, event)
            await self.stir(tx, event)

        return {**handlers, **dict.fromkeys(_HINTS, hear)}

    async def stir(self, tx: Transaction, cause: Event | JobRecord) -> None:
        watched = sa.select(_watch.asset_id).filter_by(organization_id=cause.organization_id)
        if await tx.first(watched.limit(1)):
            tx.on_commit.append(partial(self.stirred.add, cause.organization_id))
            tx.signal(watches.WATCH_SIGNAL)

    async def on_job_end(self, tx: Transaction, job: JobRecord) -> None:
        """A load or a sync that fails changes trust, and publishes nothing."""
        if job.kind not in (DELIVER, TRUST):
            await self.stir(tx, job)

    async def _step(self) -> None:
        for organization_id in list(self.stirred):
            self.stirred.discard(organization_id)
            async with self._context.db.transaction() as tx:
                await watches.wake(tx, _watch.organization_id == organization_id, self._context.clock())
        async with self._context.db.read() as db:
            due = await db.all(delivery_watches.select().where(_watch.look_at <= self._context.clock()))
        for watch in due:
            try:
                await self._look(watch)
            except (Unavailable, *OUTAGES):
                await self._rest(watch)
            except Exception:
                log.exception("%s could not be compared with its destination", watch.asset_id)
                await self._rest(watch)

    async def _look(self, watch: Row) -> None:
        """The end of a job wakes its sender's watch, so one that has a job can rest."""
        context, sender_id = self._context, watch.asset_id
        async with context.db.read() as db:
            is_busy = await context.jobs.any_live(db, [sender_id])
        if not is_busy and (sender := await sender_of(context, sender_id)):
            rows = await trust.rows_of(context, sender)
            if kind := job_for(sender, rows, watch, context.clock()):
                async with context.db.transaction() as tx:
                    await tx.lock(sender_id)
                    now = await watches.get(tx, sender_id)
                    if (
                        now
                        and now.wakings == watch.wakings
                        and not await context.jobs.any_live(tx, [sender_id])
                    ):
                        await watches.update(tx, sender_id, tried=sender.digest)
                        await context.jobs.add(
                            tx, kind, organization_id=watch.organization_id, asset_id=sender_id
                        )
        await self._rest(watch)

    async def _rest(self, watch: Row) -> None:
        """Unless it has been woken again meanwhile."""
        same = delivery_watches.update().filter_by(asset_id=watch.asset_id, wakings=watch.wakings)
        async with self._context.db.transaction() as tx:
            await tx.run(same.values(look_at=self._context.clock() + PERIOD))
