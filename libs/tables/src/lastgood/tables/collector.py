"""The only code that deletes stored files.

A version is retired in the database first, well after it was superseded. A file goes when no unretired
version names it, no live job owns it, and it is too old to be an upload still on its way in.
"""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from lastgood.chassis.context import Context
from lastgood.chassis.database import Reader
from lastgood.chassis.ids import new_id
from lastgood.chassis.loops import Loop
from lastgood.tables.storage import store_identity, table_versions
from lastgood.tables.store import Store, StoredFile

log = logging.getLogger(__name__)

ORPHAN_AGE = timedelta(hours=1)
SCRATCH_AGE = timedelta(days=1)


class Collector:
    def __init__(
        self,
        context: Context,
        store: Store,
        in_use: Callable[[Reader], Awaitable[list[StoredFile]]] | None = None,
    ) -> None:
        """`in_use` gives the files that the service needs although no version names them."""
        self._in_use = in_use
        self._context = context
        self._store = store
        self._marker = store.own_folder / "store-id"
        self.loop = Loop("collector", self.sweep, idle_seconds=600)

    async def claim_store(self) -> None:
        """Tie an empty store to this database. An empty database must never sweep someone's full store."""
        async with self._context.db.transaction() as tx:
            await tx.insert_new(store_identity, service=self._context.name, marker=new_id("store"))
            marker = await tx.value(sa.select(store_identity.c.marker))
        if next(self._store.own_files(), None) is None:
            self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._marker.write_text(marker, "utf-8")
            await self._store.make_durable([self._marker])

    async def sweep(self) -> None:
        now, versions = self._context.clock(), table_versions.c
        retention = timedelta(seconds=self._context.settings.version_retention_seconds)
        async with self._context.db.transaction() as tx:
            marker = await tx.value(sa.select(store_identity.c.marker))
            if not self._marker.exists() or self._marker.read_text("utf-8") != marker:
                log.error(
                    "%s belongs to another database, so nothing in it is cleaned up", self._store.own_folder
                )
                return
            expired = (versions.superseded_at < now - retention, versions.retired_at.is_(None))
            await tx.run(table_versions.update().where(*expired).values(retired_at=now))
        async with self._context.db.read() as db:
            # Jobs first: one that publishes between the two reads is then seen by the second.
            live = await self._context.jobs.live(db)
            kept = await db.all(
                sa.select(versions.files, versions.attachments).where(versions.retired_at.is_(None))
            )
            others = await self._in_use(db) if self._in_use else []
        named = [file for row in kept for file in (*row.files, *row.attachments.values())]
        named += [job.payload["file"] for job in live if job.payload.get("file")]
        keys = (
            {file["key"] for file in named} | {file.key for file in others} | {self._store.key(self._marker)}
        )
        # Files are dated by the system's clock, whichever clock the service was given.
        older_than = time.time() - ORPHAN_AGE.total_seconds()
        await asyncio.to_thread(self._delete, keys, {job.id for job in live}, older_than)

    def _delete(self, kept_keys: Collection[str], live_jobs: set[str], older_than: float) -> None:
        for folder in self._store.scratch_folder.glob("*"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - SCRATCH_AGE.total_seconds():
                    shutil.rmtree(folder)
        for path in self._store.own_files():
            if self._store.key(path) not in kept_keys and live_jobs.isdisjoint(path.parts):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < older_than:
                        path.unlink()
                        self._remove_empty_folders(path)

    def _remove_empty_folders(self, path: Path) -> None:
        """Only a job's own: a folder that jobs share may be about to get a new one."""
        with suppress(OSError):
            for folder in path.parents:
                if not any(
                    part.startswith("job_") for part in folder.relative_to(self._store.own_folder).parts
                ):
                    return
                folder.rmdir()
