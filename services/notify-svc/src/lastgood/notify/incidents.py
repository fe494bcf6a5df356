"""Stores what the owning services report. Events can come twice, late or in any order, with the same result.

Each failure gets its notice even if its recovery was heard of first: what people receive must not
depend on whether notify was running at the time.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from lastgood.api.notices import Ending, Reminder, Status
from lastgood.assets.context import Context
from lastgood.chassis.db.database import Row, Transaction
from lastgood.chassis.ids import new_id
from lastgood.events.contracts import AssetDeleted
from lastgood.events.received import Heard, Together
from lastgood.notify import episodes
from lastgood.notify.announcements import announce_soon
from lastgood.notify.bulk import update_each
from lastgood.notify.delivery.dispatch import Dispatch
from lastgood.notify.episodes import Mark, Subject
from lastgood.notify.kinds import KINDS
from lastgood.notify.kinds.kind import Over, Trouble
from lastgood.notify.notices import NOTICES_LOCK, find
from lastgood.notify.storage import decisions, deleted_assets, notices

_READERS = {name: kind.reports() for name, kind in KINDS.items()}
_FAILURE = ("asset_id", "kind", "episode")
_REPORTED = ("sequence", "facts", "began_at")

Failure = tuple[str, str, int]


@dataclass(frozen=True)
class Report:
    heard: Heard
    kind: str
    says: Trouble | Over

    @property
    def subject(self) -> Subject:
        return self.heard.event.asset_id, self.kind

    @property
    def mark(self) -> Mark:
        """A new episode can only follow a success, whose event may still be on its way."""
        if isinstance(self.says, Over):
            return Mark() if self.says.alone else Mark(through=self.says.episode)
        return Mark() if self.says.fingerprint else Mark(through=self.says.episode - 1)


def reports_in(heard: Sequence[Heard], deleted: Collection[str]) -> Iterator[Report]:
    """What is said of an asset after its deletion is left out."""
    gone = set(deleted)
    for each in heard:
        event = each.event
        if isinstance(event, AssetDeleted):
            gone.add(event.asset_id)
        elif event.asset_id not in gone:
            for kind, readers in _READERS.items():
                if type(event) in readers and (says := readers[type(event)](event)):
                    yield Report(each, kind, says)


def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Of two reports of one failure: the facts of the higher sequence, and the earlier beginning."""
    later = second if second["sequence"] > first["sequence"] else first
    began_at = min(first["began_at"], second["began_at"])
    return {**first, "sequence": later["sequence"], "facts": later["facts"], "began_at": began_at}


class Incidents:
    def __init__(self, context: Context, dispatch: Dispatch) -> None:
        self._context = context
        self._dispatch = dispatch

    @property
    def handlers(self) -> dict[type[Any], Together]:
        events = {event for readers in _READERS.values() for event in readers}
        return dict.fromkeys((AssetDeleted, *events), Together(self._on_events))

    async def recover(
        self, tx: Transaction, reached: Collection[tuple[Subject, Mark]]
    ) -> dict[Subject, Mark]:
        """End the episodes up to these marks. Returns the marks as they now stand."""
        await tx.lock(NOTICES_LOCK)
        marks = await episodes.advance(tx, reached)
        ended = {subject[0] for subject, _ in reached}
        unended = sa.select(notices.c.id, *notices.c[_FAILURE]).where(
            notices.c.asset_id.in_(ended), notices.c.ending.is_(None)
        )
        if over := [
            row.id
            for row in await tx.all(unended)
            if row.episode <= marks.get((row.asset_id, row.kind), Mark()).through
        ]:
            await self._end(tx, Ending.RECOVERED, notices.c.id.in_(over))
        return marks

    async def bury(self, tx: Transaction, asset_ids: Collection[str]) -> None:
        if asset_ids:
            await tx.lock(NOTICES_LOCK)
            now = self._context.clock()
            await tx.insert_all_new(deleted_assets, [{"id": each, "deleted_at": now} for each in asset_ids])
            await self._end(tx, Ending.DELETED, notices.c.asset_id.in_(asset_ids))

    async def _on_events(self, tx: Transaction, heard: Sequence[Heard]) -> None:
        await tx.lock(NOTICES_LOCK)
        asset_ids = {each.event.asset_id for each in heard}
        deleted = await tx.values(sa.select(deleted_assets.c.id).where(deleted_assets.c.id.in_(asset_ids)))
        if reports := list(reports_in(heard, deleted)):
            marks = await self.recover(tx, [(each.subject, each.mark) for each in reports])
            await self._store(tx, _failures(reports, marks, self._context.clock()))
        if over := [
            (*each.subject, each.says.episode)
            for each in reports
            if isinstance(each.says, Over) and each.says.alone
        ]:
            await self._end(tx, Ending.RECOVERED, sa.tuple_(*notices.c[_FAILURE]).in_(over))
        await self.bury(tx, {each.event.asset_id for each in heard if isinstance(each.event, AssetDeleted)})

    async def _store(self, tx: Transaction, reported: dict[Failure, dict[str, Any]]) -> None:
        if not reported:
            return
        revised = [
            merged(row._asdict(), again)
            for row in await self._stored(tx, reported)
            if (again := reported.pop((row.asset_id, row.kind, row.episode), None))
        ]
        await update_each(tx, notices, _FAILURE, revised)
        await tx.insert_all_new(notices, list(reported.values()))
        for organization_id in sorted({row["organization_id"] for row in reported.values()}):
            await announce_soon(self._context, tx, organization_id)

    async def _stored(self, tx: Transaction, failures: Collection[Failure]) -> Sequence[Row]:
        """The notices of these failures, and perhaps a few more."""
        return await tx.all(
            sa.select(*notices.c[*_FAILURE, *_REPORTED]).where(
                notices.c.asset_id.in_({asset_id for asset_id, _, _ in failures}),
                notices.c.episode.in_({episode for _, _, episode in failures}),
            )
        )

    async def _end(self, tx: Transaction, ending: Ending, which: sa.ColumnElement[bool]) -> None:
        reminder = sa.case(
            (notices.c.reminder == Reminder.WAITING, Reminder.CANCELLED), else_=notices.c.reminder
        )
        end = (
            notices.update()
            .where(notices.c.ending.is_(None), which)
            .values(ending=ending, ended_at=self._context.clock(), reminder=reminder)
        )
        ended = await find(tx, end.returning(notices))
        if announced := [notice for notice in ended if notice.status is Status.ANNOUNCED]:
            theirs = decisions.c.notice_id.in_([notice.id for notice in announced])
            await tx.run(decisions.update().where(theirs).values(taken_down=True))
            await self._dispatch.ended(tx, announced)


def _failures(
    reports: Sequence[Report], marks: Mapping[Subject, Mark], now: datetime
) -> dict[Failure, dict[str, Any]]:
    """The notice that each failure would get, unless it has had one that was pruned."""
    found: dict[Failure, dict[str, Any]] = {}
    for report in reports:
        mark = marks[report.subject]
        if isinstance(report.says, Trouble) and report.says.episode > mark.forgotten:
            failure, row = (*report.subject, report.says.episode), _row(report.heard, report.says, mark, now)
            found[failure] = merged(found[failure], row) if failure in found else row
    return found


def _row(heard: Heard, trouble: Trouble, mark: Mark, now: datetime) -> dict[str, Any]:
    is_over = not trouble.fingerprint and trouble.episode <= mark.through
    return {
        "id": new_id("ntc"),
        "organization_id": heard.event.organization_id,
        "asset_id": heard.event.asset_id,
        "kind": trouble.facts.name,
        "episode": trouble.episode,
        "sequence": trouble.sequence,
        "facts": trouble.facts.model_dump(mode="json"),
        "fingerprint": trouble.fingerprint,
        "began_at": trouble.at or now,
        "status": Status.WAITING,
        "ending": Ending.RECOVERED if is_over else None,
        "ended_at": now if is_over else None,
        "traceparent": heard.traceparent,
    }
