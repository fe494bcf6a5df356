"""Records which tables have a lost or damaged file in their current version, for their receipts and for one notice.

A reader reports what it meets. A slow pass finds the rest, and sees when a file has been put back.
"""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter

from lastgood.assets.context import Context
from lastgood.assets.owners import Episode, Episodes
from lastgood.assets.schemas import AssetIds
from lastgood.chassis.db.database import Row, Transaction
from lastgood.chassis.http.routing import internal_router
from lastgood.chassis.loops import Loop
from lastgood.chassis.settings import MIB
from lastgood.events.contracts import TableDamaged, TableNoLongerDamaged
from lastgood.events.outbox import Outbox
from lastgood.tables import versions
from lastgood.tables.files.needed_files import of_manifests
from lastgood.tables.files.store import Store, Suspects
from lastgood.tables.publishing.owner import TableOwner
from lastgood.tables.storage import current_versions, file_checks, table_versions
from lastgood.tables.versions import Version

_LOOK_SECONDS = 300
_BYTES_A_SECOND = 20 * MIB

_check = file_checks.c


async def record(
    outbox: Outbox, tx: Transaction, organization_id: str, version: Version, found: dict[str, bool]
) -> None:
    """For a table's current version, under its lock. `found` says of some keys whether their files are whole."""
    row = await tx.first(file_checks.select().filter_by(asset_id=version.asset_id))
    before = set(row.damaged if row else ())
    keys = {each.key for each in version.every_file if not found.get(each.key, each.key not in before)}
    if not keys and not before:
        return
    has_turned = bool(keys) != bool(before)
    now = Episode.at((row.sequence if row else 0) + has_turned)
    # A project's results are among its attachments.
    has_damaged_rows = any(each.key in keys for each in version.files or version.every_file)
    await tx.upsert(
        file_checks,
        asset_id=version.asset_id,
        damaged=sorted(keys),
        has_damaged_rows=has_damaged_rows,
        sequence=now.sequence,
    )
    health: dict[str, Any] = {"organization_id": organization_id, "asset_id": version.asset_id}
    health |= {"episode": now.episode, "sequence": now.sequence}
    if has_turned:
        event = TableDamaged(**health, in_rows=has_damaged_rows) if keys else TableNoLongerDamaged(**health)
        await outbox.add(tx, event)


class Damage:
    def __init__(self, context: Context, owner: TableOwner, store: Store) -> None:
        self._context = context
        self._owner = owner
        self._store = store
        self._outbox = Outbox(context)
        self._tables = (
            sa.select(*owner.rows.c["id", "organization_id"], *table_versions.c["files", "attachments"])
            .add_columns(_check.damaged, _check.checked_at)
            .select_from(current_versions.join(table_versions))
            .join(owner.rows, owner.rows.c.id == current_versions.c.asset_id)
            .outerjoin(file_checks, _check.asset_id == current_versions.c.asset_id)
        )
        self.loops = [
            Loop("lost files", self.look_over, _LOOK_SECONDS),
            Loop("file checks", self.read_through, _LOOK_SECONDS),
        ]

    async def look_over(self) -> None:
        """The quick pass: for files that are gone, and for damaged ones that are whole again."""
        async with self._context.db.read() as db:
            tables = await db.all(self._tables)
        present = await self._store.home.written_times(self._context.name) if tables else {}
        for row in tables:
            keys = {each.key for each in of_manifests([row._asdict()])}
            if suspects := {*(row.damaged or ()), *keys - present.keys()}:
                await self._examine(row, suspects)

    async def read_through(self) -> None:
        """The slow pass: every byte of each table whose turn has come. Replicas share the turns."""
        since = self._context.clock() - timedelta(seconds=self._context.settings.file_check_seconds)
        due = self._tables.with_only_columns(*self._owner.rows.c["id", "organization_id"]).where(
            _check.checked_at.is_(None) | (_check.checked_at < since)
        )
        async with self._context.db.read() as db:
            tables = await db.all(due.order_by(_check.checked_at.nulls_first()))
        for row in tables:
            async with self._context.db.read() as db:
                is_still_due = await db.first(due.where(self._owner.rows.c.id == row.id))
            if is_still_due:
                await self._examine(row, None)

    async def on_report(self, keys: Collection[str]) -> None:
        """A reader has met these files damaged, or whole again. Its own copy or mount may be what is at fault."""
        named = sa.cast(table_versions.c.files, sa.Text) + sa.cast(table_versions.c.attachments, sa.Text)
        naming = sa.or_(*(named.contains(key, autoescape=True) for key in keys))
        async with self._context.db.read() as db:
            tables = await db.all(self._tables.where(naming))
        for row in tables:
            await self._examine(row, keys)

    async def _examine(self, table: Row, keys: Collection[str] | None) -> None:
        """With no keys, all its files, at a pace that leaves the store to its readers."""
        table_id, organization_id = table.id, table.organization_id
        async with self._context.db.read() as db:
            current = (await versions.current(db, [table_id])).values()
        found = {}
        for file in {file for each in current for file in each.every_file}:
            if keys is None or file.key in keys:
                afresh = keys is None or file.key not in (table.damaged or ())
                found[file.key] = await self._store.is_whole(file, afresh=afresh)
            if keys is None:
                await asyncio.sleep(file.size_bytes / _BYTES_A_SECOND)
        async with self._context.db.transaction() as tx:
            await self._owner.lock(tx, organization_id, [table_id])
            for version in (await versions.current(tx, [table_id])).values():
                await record(self._outbox, tx, organization_id, version, found)
                if keys is None:
                    await tx.upsert(file_checks, asset_id=table_id, checked_at=self._context.clock())

    def router(self) -> APIRouter:
        router = internal_router()

        @router.post("/suspect-files")
        async def suspect_files(reported: Suspects) -> None:
            await self.on_report(reported.keys)

        @router.post("/damage-episodes")
        async def damage_episodes(asked: AssetIds) -> Episodes:
            async with self._context.db.read() as db:
                live = await self._owner.guards(db, asked.ids)
                rows = await db.all(file_checks.select().where(_check.asset_id.in_(live)))
            sequences = {row.asset_id: row.sequence for row in rows}
            return Episodes(found={each: Episode.at(sequences.get(each, 0)) for each in live})

        return router
