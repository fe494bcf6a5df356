"""Tries a check again when another table that it reads has changed. Until it has passed again, receipts are suspected."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from lastgood.assets.context import Context
from lastgood.assets.owners import by_service
from lastgood.chassis.db.database import Transaction
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.loops import Loop
from lastgood.events.contracts import AssetDeleted, AssetHandedOver, TablePublished
from lastgood.tables import versions
from lastgood.tables.declared import stored
from lastgood.tables.declared.models import SavedCheck
from lastgood.tables.declared.running import Runner, Subject
from lastgood.tables.publishing.owner import TableOwner
from lastgood.tables.upstream import version_numbers
from lastgood.tables.versions import Version
from lastgood.tables.withholding import withheld

Handlers = Mapping[type[Any], Callable[[Transaction, Any], Awaitable[None]]]

# After this it looks for newer changes, whose checks must not go on counting as passed.
_TURN_SECONDS = 2


class Rechecks:
    def __init__(self, context: Context, owner: TableOwner, runner: Runner) -> None:
        self._context = context
        self._owner = owner
        self._runner = runner
        self.loop = Loop(stored.RECHECK_SIGNAL, self._step, idle_seconds=60)

    def woken_beside(self, handlers: Handlers) -> Handlers:
        """A service's own handlers, and those that wake the loop. The events only hint: the loop compares versions."""

        async def wake(tx: Transaction, event: TablePublished | AssetDeleted) -> None:
            tx.signal(stored.RECHECK_SIGNAL)
            if own := handlers.get(type(event)):
                await own(tx, event)

        async def hand_over(tx: Transaction, event: AssetHandedOver) -> None:
            await self._hand_over(tx, event)
            if own := handlers.get(AssetHandedOver):
                await own(tx, event)

        return {**handlers, TablePublished: wake, AssetDeleted: wake, AssetHandedOver: hand_over}

    async def _hand_over(self, tx: Transaction, event: AssetHandedOver) -> None:
        """A check that read the table as its owner goes on as its new owner."""

        def follows(check: SavedCheck) -> bool:
            return check.author_id == event.from_user_id and event.asset_id in check.others.values()

        written = await stored.written_by(tx, event.from_user_id)
        if table_ids := sorted(id_ for id_, checks in written.items() if any(map(follows, checks))):
            await self._owner.lock(tx, event.organization_id, table_ids)
        for table_id, checks in (await stored.of_tables(tx, table_ids)).items():
            handed = [each.handed_to(event.to_user_id) if follows(each) else each for each in checks]
            await stored.replace(tx, table_id, handed)

    async def _step(self) -> bool:
        due = await self._due()
        for rows, checks in due:
            if fresh := [each for each in checks if each != each.outdated()]:
                await self._write(rows, [(each, each.outdated()) for each in fresh])
        deadline, has_tried = time.monotonic() + _TURN_SECONDS, False
        for rows, saved in ((rows, each.outdated()) for rows, checks in due for each in checks):
            # A check that must wait for a service keeps no other waiting.
            with suppress(Unavailable):
                result, _ = await self._runner.run(saved, Subject(rows))
                await self._write(rows, [(saved, saved.tried_again(result))])
                has_tried = True
            if has_tried and time.monotonic() > deadline:
                return True
        return False

    async def _due(self) -> list[tuple[Version, list[SavedCheck]]]:
        """Each table's current version with its due checks, the longest untried first."""
        async with self._context.db.read() as db:
            watched = await stored.watched(db)
        others = {id_ for checks in watched.values() for each in checks for id_ in each.others.values()}
        numbers = dict[str, int]()
        for ids in by_service(others).values():
            with suppress(Unavailable):
                numbers |= await version_numbers(self._context.peers, ids)
        due = {
            id_: own for id_, checks in watched.items() if (own := [c for c in checks if c.is_due(numbers)])
        }
        if not due:
            return []
        async with self._context.db.read() as db:
            current = await versions.current(db, due)
        closed = await withheld(
            self._context.catalog, {id_: each.provenance for id_, each in current.items()}
        )
        found = [(rows, due[id_]) for id_, rows in current.items() if id_ not in closed]
        return sorted(found, key=lambda each: min(_last_tried(one) for one in each[1]))

    async def _write(self, rows: Version, changes: Sequence[tuple[SavedCheck, SavedCheck]]) -> None:
        """Each pair is a check as it was read, and as it is to be. A newer version, edit or result stands."""
        table_id, table = rows.asset_id, self._owner.rows
        async with self._context.db.transaction() as tx:
            if row := await tx.first(table.select().filter_by(id=table_id)):
                await self._owner.lock(tx, row.organization_id, [table_id])
            current = (await versions.current(tx, [table_id])).get(table_id)
            if current and current.version == rows.version:
                now = await stored.of_table(tx, table_id)
                new = {before.id: after for before, after in changes if before in now}
                await stored.replace(tx, table_id, [new.get(each.id, each) for each in now])


def _last_tried(saved: SavedCheck) -> float:
    return saved.result.tried_at.timestamp() if saved.result else 0
