"""Holds the clock against the time that has really passed, so that a jump deletes nothing and strands nothing.

A stop can't be told from a jump forward, so nothing ages for deletion while the service is stopped.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from lastgood.chassis.clock import Clock, Stopwatch
from lastgood.chassis.clock_spans import NOTED_EVERY, STEP, Span, errors_at, mistaken, running_time, unsettled
from lastgood.chassis.db.database import Database, Reader, Transaction
from lastgood.chassis.ids import new_id
from lastgood.chassis.set_backs import Mistake, OnSetBack, SetBack, date_anew
from lastgood.chassis.storage import clock_spans

log = logging.getLogger(__name__)

_MENDED_EVERY = 3600
# A write that began before the jump can commit after it, and an event can bring a wrong time later still.
_MENDED_AGAIN_AFTER = (2, 15, 60)


class Timekeeper:
    def __init__(
        self, db: Database, clock: Clock, longest_age: float, stopwatch: Stopwatch = time.monotonic
    ) -> None:
        self._db = db
        self._clock = clock
        self._longest_age = longest_age
        self.stopwatch = stopwatch
        self._spans: list[Span] = []
        self._own: Span | None = None
        self._has_noted = False
        self._lead = -stopwatch()
        """The running time less the stopwatch."""
        self._steady_since = clock()
        self._note_at = self._database_offset = -math.inf
        self._mend_at = [-math.inf]

    def doubt(self, age: timedelta) -> timedelta:
        """How far ahead the clock may be of any reading that it gave in the last `age` of running time."""
        if self._own is None:
            return timedelta()
        since = self._running() - age.total_seconds()
        offsets = [each.offset_seconds for each in self._spans if each.until_seconds > since]
        ahead = self._offset() - min([self._own.offset_seconds, *offsets])
        return timedelta(seconds=ahead if ahead > STEP else 0)

    def ago(self, age: timedelta) -> datetime:
        """Whatever is dated before this is surely that old. Anything that deletes by age asks this."""
        return self._clock() - age - self.doubt(age)

    def true_times(self, stamp: datetime) -> tuple[datetime, datetime]:
        """The earliest and the latest that it may really have been when the clock read `stamp`."""
        errors = [0, *errors_at(stamp.timestamp(), self._spans, self._offset())]
        return stamp - timedelta(seconds=max(errors)), stamp - timedelta(seconds=min(errors))

    @property
    def steady_since(self) -> datetime:
        """The start, or the last jump."""
        return self._clock() if self._own and self._has_jumped(self._own) else self._steady_since

    async def start(self) -> None:
        """It only reads, so that a service can start on a full disk."""
        async with self._db.read() as db:
            self._spans = await _stored(db)
        self._join(self._spans)
        self._own = self._present(self._spans)

    async def watch(self, on_set_back: Sequence[OnSetBack]) -> None:
        if self._own is None or self._has_jumped(self._own) or self._running() >= self._note_at:
            await self._note()
        if await self._database_has_gone_back():
            self._mend_soon()
        if time.monotonic() >= (due := self._mend_at[0]):
            await self._mend(on_set_back)
            self._mend_at = [each for each in self._mend_at if each > due] or [
                time.monotonic() + _MENDED_EVERY
            ]

    async def _note(self) -> None:
        """Stores how the clock stands, and learns what other replicas and earlier starts have seen."""
        async with self._db.transaction() as tx:
            await tx.lock("clock")
            spans = await _stored(tx)
            if self._own and self._has_noted:
                await self._close(tx, self._own, spans)
            else:
                self._join(spans)
            own = await _save(tx, self._present(await _stored(tx)))
            too_old = clock_spans.c.until_seconds < own.until_seconds - self._longest_age
            await tx.run(clock_spans.delete().where(too_old))
            spans = await _stored(tx)
        if self._own and self._has_noted and self._has_jumped(self._own):
            jump = self._offset() - self._own.offset_seconds
            log.warning("The clock has jumped %s by %d seconds", "forward" if jump > 0 else "back", abs(jump))
            self._steady_since = self._clock()
            if jump < 0:
                self._mend_soon()
        self._spans, self._own, self._has_noted = spans, own, True
        self._note_at = own.until_seconds + NOTED_EVERY

    def _join(self, spans: Sequence[Span]) -> None:
        """Replicas share one running time, which goes on from where the last left it."""
        if spans:
            self._lead = running_time(spans, self._clock().timestamp()) - self.stopwatch()

    async def _close(self, tx: Transaction, own: Span, spans: Sequence[Span]) -> None:
        """Adds the time since the last note to the span that it was spent in."""
        running = self._running()
        lag = max(running_time([own, *spans], running + own.offset_seconds) - running, 0)
        self._lead += lag
        if lag > STEP:
            # Another replica ran on without a note, as in an outage. The clock has not moved.
            left = own = self._own = own.later_by(lag)
        else:
            left = next((each for each in unsettled(spans) if each.id == own.id), own)
        now = self._running()
        lasted = left.lasted_seconds + now - max(left.until_seconds, own.until_seconds)
        await _save(tx, replace(left, until_seconds=now, lasted_seconds=lasted))

    def _present(self, spans: Sequence[Span]) -> Span:
        now, offset = self._running(), self._offset()
        same = (each for each in unsettled(spans) if abs(each.offset_seconds - offset) <= STEP)
        return replace(next(same, Span(new_id("span"), offset, now, now, 0)), until_seconds=now)

    def _mend_soon(self) -> None:
        self._mend_at = [time.monotonic() + each for each in (0, *_MENDED_AGAIN_AFTER)]

    async def _mend(self, on_set_back: Sequence[OnSetBack]) -> None:
        assert self._own
        if self._has_jumped(self._own):
            await self._note()
        now, offset = self._clock(), self._offset()
        wrong = mistaken(self._spans, offset)
        # A jump is seen a moment after it happens, or longer if the database is away.
        mistakes = [
            Mistake(
                datetime.fromtimestamp(each.since_seconds + each.offset_seconds - NOTED_EVERY, UTC),
                timedelta(seconds=each.offset_seconds - offset),
            )
            for each in wrong
            if each.until_seconds + each.offset_seconds > now.timestamp()
        ]
        back = SetBack(now, mistakes)
        for mend in (*on_set_back, date_anew):
            await mend(self._db, back)
        for each in wrong:
            if each.until_seconds < self._running() - NOTED_EVERY:
                async with self._db.transaction() as tx:
                    await _save(tx, replace(each, ahead_seconds=each.offset_seconds - offset))

    async def _database_has_gone_back(self) -> bool:
        """Leases go by its clock, which may be another machine's."""
        asked_at = time.monotonic()
        async with self._db.read() as db:
            seconds: float = await db.value(sa.select(self._db.seconds()))
        # However slow either answer was.
        before, self._database_offset = self._database_offset, seconds - time.monotonic()
        return seconds - asked_at < before - STEP

    def _has_jumped(self, own: Span) -> bool:
        return abs(self._offset() - own.offset_seconds) > STEP

    def _running(self) -> float:
        return self.stopwatch() + self._lead

    def _offset(self) -> float:
        return self._clock().timestamp() - self._running()


async def _stored(db: Reader) -> list[Span]:
    return [Span(**row._asdict()) for row in await db.all(clock_spans.select())]


async def _save(tx: Transaction, span: Span) -> Span:
    await tx.upsert(clock_spans, **asdict(span))
    return span
