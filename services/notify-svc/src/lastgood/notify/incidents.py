"""Stores what the owning services report. Events can come twice, late or in any order, with the same result.

Each failure gets its notice even if its recovery was heard of first: what people receive must not
depend on whether notify was running at the time.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import sqlalchemy as sa

from lastgood.chassis.context import Context
from lastgood.chassis.database import Transaction
from lastgood.chassis.ids import new_id
from lastgood.events.contracts import AssetDeleted, Event
from lastgood.notify.announcements import ANNOUNCE
from lastgood.notify.delivery.dispatch import Dispatch
from lastgood.notify.kinds import KINDS
from lastgood.notify.kinds.kind import Over, Trouble
from lastgood.notify.notices import Ending, Reminder, Status, find
from lastgood.notify.storage import deleted_assets, ended_episodes, notices


class Incidents:
    def __init__(self, context: Context, dispatch: Dispatch) -> None:
        self._context = context
        self._dispatch = dispatch
        self._reports = {name: kind.reports() for name, kind in KINDS.items()}

    @property
    def handlers(self) -> dict[type[Any], Callable[[Transaction, Any], Awaitable[None]]]:
        events = {event for reports in self._reports.values() for event in reports}
        return {AssetDeleted: self._on_deleted, **dict.fromkeys(events, self._on_event)}

    async def recover(self, tx: Transaction, asset_id: str, kind: str, episode: int) -> int:
        """End this episode and every earlier one. Returns the latest that is known to have ended."""
        await tx.lock(asset_id)
        known = ended_episodes.c
        through: int | None = await tx.value(
            sa.select(known.through).where(known.asset_id == asset_id, known.kind == kind)
        )
        if through is not None and through >= episode:
            return through
        await tx.upsert(ended_episodes, asset_id=asset_id, kind=kind, through=episode)
        await self._end(tx, asset_id, Ending.RECOVERED, notices.c.kind == kind, notices.c.episode <= episode)
        return episode

    async def bury(self, tx: Transaction, asset_id: str) -> None:
        await tx.lock(asset_id)
        await tx.insert_new(deleted_assets, id=asset_id)
        await self._end(tx, asset_id, Ending.DELETED)

    async def _on_deleted(self, tx: Transaction, event: AssetDeleted) -> None:
        await self.bury(tx, event.asset_id)

    async def _on_event(self, tx: Transaction, event: Event) -> None:
        for kind, reports in self._reports.items():
            match reports[type(event)](event) if type(event) in reports else None:
                case Trouble() as trouble:
                    await self._store(tx, event, trouble)
                case Over(episode):
                    await self.recover(tx, event.asset_id, kind, episode)

    async def _store(self, tx: Transaction, event: Event, trouble: Trouble) -> None:
        await tx.lock(event.asset_id)
        if await tx.first(deleted_assets.select().where(deleted_assets.c.id == event.asset_id)):
            return
        kind, now = trouble.facts.name, self._context.clock()
        # A new episode can only follow a success, whose event may still be on its way.
        is_over = not trouble.fingerprint and trouble.episode <= await self.recover(
            tx, event.asset_id, kind, trouble.episode - 1
        )
        key = {"asset_id": event.asset_id, "kind": kind, "episode": trouble.episode}
        report = {"sequence": trouble.sequence, "facts": trouble.facts.model_dump(mode="json")}
        began_at = trouble.at or now
        if await tx.insert_new(
            notices,
            id=new_id("ntc"),
            organization_id=event.organization_id,
            fingerprint=trouble.fingerprint,
            began_at=began_at,
            status=Status.WAITING,
            ending=Ending.RECOVERED if is_over else None,
            ended_at=now if is_over else None,
            **key,
            **report,
        ):
            await self._context.jobs.ensure(
                tx, ANNOUNCE, organization_id=event.organization_id, asset_id=event.asset_id
            )
        else:
            same = notices.update().filter_by(**key)
            await tx.run(same.where(notices.c.sequence < trouble.sequence).values(report))
            await tx.run(same.where(notices.c.began_at > began_at).values(began_at=began_at))

    async def _end(
        self, tx: Transaction, asset_id: str, ending: Ending, *which: sa.ColumnElement[bool]
    ) -> None:
        reminder = sa.case(
            (notices.c.reminder == Reminder.WAITING, Reminder.CANCELLED), else_=notices.c.reminder
        )
        end = (
            notices.update()
            .where(notices.c.asset_id == asset_id, notices.c.ending.is_(None), *which)
            .values(ending=ending, ended_at=self._context.clock(), reminder=reminder)
        )
        for notice in await find(tx, end.returning(notices)):
            if notice.status is Status.ANNOUNCED:
                await self._dispatch.ended(tx, notice)
