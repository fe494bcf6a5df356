"""One notice for as long as any service says that a disk is full. It is over once all have been quiet for a minute.

If notify's own database can't be written, the emails go straight from memory.
"""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

import sqlalchemy as sa

from lastgood.api.deliveries import DeliveryStatus
from lastgood.api.notices import Status
from lastgood.assets.context import Context
from lastgood.assets.schemas import Contact
from lastgood.chassis.db.database import Row
from lastgood.chassis.errors import DiskFull
from lastgood.chassis.http.routing import internal_router, part
from lastgood.chassis.ids import new_id
from lastgood.chassis.loops import Loop
from lastgood.notify import episodes
from lastgood.notify.announcements import announce_soon
from lastgood.notify.delivery.emails import Emails
from lastgood.notify.episodes import Mark
from lastgood.notify.incidents import Incidents
from lastgood.notify.kinds.disk_full import FullDisk
from lastgood.notify.notices import INSTALLATION, NOTICES_LOCK, Notice
from lastgood.notify.storage import deliveries, notices

QUIET_SECONDS = 60
"""By the stopwatch, so that no jump of a clock ends the notice or keeps it."""

_SUBJECT = (INSTALLATION.id, FullDisk.name)
_IS_OPEN = (
    notices.c.asset_id == INSTALLATION.id,
    notices.c.kind == FullDisk.name,
    notices.c.ending.is_(None),
)
_LAST_REPORT = sa.select(notices.c.episode, notices.c.sequence).where(*_IS_OPEN)
_DELIVERED_TO = sa.select(deliveries.c.recipient_id).where(
    deliveries.c.notice_id.in_(sa.select(notices.c.id).where(*_IS_OPEN)),
    deliveries.c.status == DeliveryStatus.DELIVERED,
)


class FullDisks:
    def __init__(self, context: Context, incidents: Incidents, emails: Emails) -> None:
        self._context = context
        self._incidents = incidents
        self._emails = emails
        # A replica that has just started can't know that all were quiet.
        self._heard_at = context.timekeeper.stopwatch()
        self._last_report: Row | None = None
        self._is_unrecorded = False
        self.loop = Loop("full disks", self._step, idle_seconds=5)

    async def hear(self) -> None:
        self._heard_at, self._is_unrecorded = self._context.timekeeper.stopwatch(), True
        self._context.db.signals.send(self.loop.name)

    async def _step(self) -> None:
        if self._is_unrecorded:
            admins = list((await self._context.catalog.operators()).values())
            with suppress(DiskFull):
                await self._record(admins)
                self._is_unrecorded = False
            # The notice may have fitted, and its deliveries not.
            if self._context.db.is_full:
                await self._email(admins)
        else:
            await self._end_if_quiet()

    async def _record(self, admins: list[Contact]) -> None:
        """Its sequence counts the reports, so that the other replicas hear of them."""
        async with self._context.db.transaction() as tx:
            await tx.lock(NOTICES_LOCK)
            row = await tx.first(sa.select(*notices.c["id", "facts", "sequence"]).where(*_IS_OPEN))
            emailed = {*self._emails.told_of_full_disk, *(row.facts["emailed"] if row else ())}
            news = {"sequence": row.sequence + 1 if row else 1, "facts": {"emailed": sorted(emailed)}}
            if row:
                await tx.run(notices.update().filter_by(id=row.id).values(news))
            elif admins:
                ended = (await episodes.marks_of(tx, [INSTALLATION.id])).get(_SUBJECT, Mark()).through
                await tx.insert(notices, **self._new(admins[0], ended + 1) | news)
                await announce_soon(self._context, tx, admins[0].organization_id)
            self._last_report = await tx.first(_LAST_REPORT)

    async def _email(self, admins: list[Contact]) -> None:
        async with self._context.db.read() as db:
            delivered = await db.values(_DELIVERED_TO)
        blank = dict.fromkeys(Notice.model_fields) | {"facts": {}, "affected": [], "asset": INSTALLATION}
        await asyncio.gather(
            *(
                self._emails.send_unrecorded(Notice.model_validate(blank | self._new(admin, 0)), admin)
                for admin in admins
                if admin.is_admitted and admin.id not in delivered
            )
        )

    async def _end_if_quiet(self) -> None:
        async with self._context.db.read() as db:
            row = await db.first(_LAST_REPORT)
        now = self._context.timekeeper.stopwatch()
        if row and row != self._last_report:
            self._heard_at, self._last_report = now, row
        if now - self._heard_at > QUIET_SECONDS:
            if row:
                async with self._context.db.transaction() as tx:
                    await self._incidents.recover(tx, [(_SUBJECT, Mark(through=row.episode))])
            self._emails.told_of_full_disk.clear()

    def _new(self, admin: Contact, episode: int) -> dict[str, Any]:
        return {
            "id": new_id("ntc"),
            "organization_id": admin.organization_id,
            "asset_id": INSTALLATION.id,
            "kind": FullDisk.name,
            "episode": episode,
            "began_at": self._context.clock(),
            "status": Status.WAITING,
        }


router = internal_router()


@router.post("/disk-full")
async def hear_of_full_disk(disks: Annotated[FullDisks, part(FullDisks)]) -> None:
    await disks.hear()
