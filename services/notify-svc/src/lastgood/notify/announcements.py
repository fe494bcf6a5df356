"""The job that turns an asset's waiting notices into cards and deliveries. It waits while catalog is down."""

from datetime import timedelta

import sqlalchemy as sa

from lastgood.chassis.context import Context
from lastgood.chassis.database import Transaction
from lastgood.chassis.jobs.worker import Attempt
from lastgood.notify.audience import Verdict, repeated
from lastgood.notify.delivery.dispatch import Dispatch
from lastgood.notify.notices import Ending, Notice, Reminder, Status, find, get
from lastgood.notify.plans import Plan, plans_for
from lastgood.notify.storage import decisions, notices

ANNOUNCE = "announce"

_WAITING = notices.c.status == Status.WAITING


class Announcements:
    def __init__(self, context: Context, dispatch: Dispatch) -> None:
        self._context = context
        self._dispatch = dispatch

    async def run(self, attempt: Attempt) -> None:
        job = attempt.job
        # Oldest first, so that of two like changes heard of together, the earlier is the one announced.
        query = (
            notices.select().where(notices.c.asset_id == job.asset_id, _WAITING).order_by(notices.c.episode)
        )
        async with self._context.db.read() as db:
            waiting = await find(db, query)
        plans = await plans_for(self._context.catalog, job.asset_id, waiting)
        async with self._context.db.transaction() as tx:
            await self._context.jobs.finish(tx, job, {})
            for notice in waiting:
                # Read again under the asset's lock: it may have ended while catalog was asked.
                await self._decide(tx, await get(tx, notice.id), plans.get(notice.id))

    async def resume(self) -> None:
        """A job that crashed too often or was stopped must not leave its notice untold for good."""
        query = sa.select(notices.c.asset_id, notices.c.organization_id).where(_WAITING).distinct()
        async with self._context.db.read() as db:
            waiting = {row.asset_id: row.organization_id for row in await db.all(query.limit(1000))}
            stranded = waiting.keys() - await self._context.jobs.any_live(db, waiting.keys())
        for asset_id in stranded:
            async with self._context.db.transaction() as tx:
                await self._context.jobs.ensure(
                    tx, ANNOUNCE, organization_id=waiting[asset_id], asset_id=asset_id
                )

    async def _decide(self, tx: Transaction, notice: Notice, plan: Plan | None) -> None:
        decide = notices.update().where(notices.c.id == notice.id).values(decided_at=self._context.clock())
        if plan is None or notice.ending is Ending.DELETED:
            await tx.run(decide.values(status=Status.DROPPED))
            return
        repeat_of = await self._repeat_of(tx, notice)
        reminder = Reminder.CANCELLED if notice.ending else Reminder.WAITING
        decide = decide.values(
            status=Status.QUIET if repeat_of else Status.ANNOUNCED,
            repeat_of=repeat_of,
            reminder=reminder if notice.rules.reminds and not repeat_of else None,
            asset=plan.asset.model_dump(mode="json"),
            affected=plan.stored_affected,
        )
        [notice] = await find(tx, decide.returning(notices))
        rows = [
            {
                "notice_id": notice.id,
                "user_id": each.user_id,
                "ties": each.ties,
                "verdict": each.verdict(is_repeat=bool(repeat_of)),
            }
            for each in plan.candidates
        ]
        await tx.insert_all_new(decisions, rows)
        if not repeat_of:
            told = [str(row["user_id"]) for row in rows if row["verdict"] is Verdict.TOLD]
            await self._dispatch.announced(tx, notice, told)

    async def _repeat_of(self, tx: Transaction, notice: Notice) -> str | None:
        if not notice.fingerprint:
            return None
        alike = sa.select(notices.c.id, notices.c.began_at).filter_by(
            asset_id=notice.asset_id,
            kind=notice.kind,
            fingerprint=notice.fingerprint,
            status=Status.ANNOUNCED,
        )
        announced = {row.id: row.began_at for row in await tx.all(alike.order_by(notices.c.began_at))}
        return repeated(
            notice.began_at, announced, timedelta(seconds=self._context.settings.schema_quiet_seconds)
        )
