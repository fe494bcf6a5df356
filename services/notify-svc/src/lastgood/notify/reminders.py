"""One reminder for each failure that lasts. The owner is asked first, since notify may be behind."""

import logging
from datetime import timedelta
from enum import Enum, auto

import sqlalchemy as sa

from lastgood.chassis.assets import AssetIds, AssetKind
from lastgood.chassis.context import Context
from lastgood.chassis.database import Reader, Transaction
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.loops import Loop
from lastgood.chassis.owners import Episode, Episodes
from lastgood.notify.audience import Verdict
from lastgood.notify.delivery.dispatch import Dispatch
from lastgood.notify.incidents import Incidents
from lastgood.notify.notices import Notice, Reminder, find
from lastgood.notify.plans import Plan, plans_for
from lastgood.notify.storage import decisions, notices

log = logging.getLogger(__name__)

REMINDERS_SIGNAL = "reminders"
BATCH = 1000


class Standing(Enum):
    STILL_FAILING = auto()
    RECOVERED = auto()
    DELETED = auto()


def standing(episode: int, now: Episode | None) -> Standing:
    """Failing in a later episode is another failure, with a notice and a reminder of its own."""
    if now is None:
        return Standing.DELETED
    return Standing.STILL_FAILING if now.failing and now.episode == episode else Standing.RECOVERED


def reporter_of(notice: Notice) -> str:
    return notice.rules.reported_by or AssetKind.of(notice.asset_id).service


class Reminders:
    def __init__(self, context: Context, incidents: Incidents, dispatch: Dispatch) -> None:
        self._context = context
        self._incidents = incidents
        self._dispatch = dispatch
        self.loop = Loop(REMINDERS_SIGNAL, self._step)

    async def due(self, db: Reader) -> list[Notice]:
        told_by = self._context.clock() - timedelta(seconds=self._context.settings.reminder_after_seconds)
        query = notices.select().where(
            notices.c.reminder == Reminder.WAITING, notices.c.decided_at <= told_by
        )
        return await find(db, query.order_by(notices.c.decided_at).limit(BATCH))

    async def _step(self) -> None:
        async with self._context.db.read() as db:
            due = await self.due(db)
        for service in set(map(reporter_of, due)):
            own = [notice for notice in due if reporter_of(notice) == service]
            try:
                asked = AssetIds(ids=[notice.asset_id for notice in own])
                episodes = await self._context.peers.ask(service, "/episodes", asked, Episodes)
                for notice in own:
                    await self._settle(notice, standing(notice.episode, episodes.found.get(notice.asset_id)))
            except Unavailable as outage:
                log.debug("Reminders about the %s service's assets wait: %s", service, outage)

    async def _settle(self, notice: Notice, found: Standing) -> None:
        plans = {}
        if found is Standing.STILL_FAILING:
            plans = await plans_for(self._context.catalog, notice.asset_id, [notice])
        async with self._context.db.transaction() as tx:
            if plans:
                await self._remind(tx, notice, plans[notice.id])
            elif found is Standing.RECOVERED:
                await self._incidents.recover(tx, notice.asset_id, notice.kind, notice.episode)
            else:
                await self._incidents.bury(tx, notice.asset_id)

    async def _remind(self, tx: Transaction, notice: Notice, plan: Plan) -> None:
        """It goes to all who were told, and to whoever has come to own the trouble since."""
        await tx.lock(notice.asset_id)
        # Another replica, or the recovery, may have got here first.
        claim = notices.update().filter_by(id=notice.id, reminder=Reminder.WAITING)
        if not await tx.run(
            claim.values(
                reminder=Reminder.SENT, reminded_at=self._context.clock(), affected=plan.stored_affected
            )
        ):
            return
        told = set(
            await tx.values(
                sa.select(decisions.c.user_id).filter_by(notice_id=notice.id, verdict=Verdict.TOLD)
            )
        )
        for each in plan.candidates:
            if each.user_id not in told and each.verdict() is Verdict.TOLD:
                await tx.upsert(
                    decisions, notice_id=notice.id, user_id=each.user_id, verdict=Verdict.TOLD, ties=each.ties
                )
                told.add(each.user_id)
        await self._dispatch.reminded(tx, notice, told)
