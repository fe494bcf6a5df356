"""Where files live. A stored file never changes, and only the collector removes one.

All work is done on files under `root`. That folder is the store itself, or else a cache of a bucket's files.
"""

import asyncio
import hashlib
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from errno import EACCES, EIO, EISDIR, ENOENT, ENOTDIR
from pathlib import Path
from typing import Self

from pydantic import Field

from lastgood.chassis.calls.peers import Peers
from lastgood.chassis.context import BareContext
from lastgood.chassis.errors import Conflict, Problem, Unavailable
from lastgood.chassis.ids import new_id
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.memos import briefly
from lastgood.chassis.room import Room
from lastgood.chassis.schemas import Shape
from lastgood.chassis.settings import MIB, Settings
from lastgood.tables.files import checksums
from lastgood.tables.files.bucket import Bucket
from lastgood.tables.files.cache import Cache
from lastgood.tables.files.checksums import Checksum
from lastgood.tables.files.disk import Disk
from lastgood.tables.files.filtered_copies import FILTERED, FilteredCopies
from lastgood.tables.files.objects import s3_store

log = logging.getLogger(__name__)

# Any other error, such as too many open files, says nothing about the file.
_LOST = (ENOENT, ENOTDIR, EISDIR, EACCES, EIO)
_MOST_REPORTED = 100

# What this process has reported as lost or damaged, so that it can tell when one is back.
_reported: set[Path] = set()


class FileLost(Problem):
    status = 500

    def __init__(self) -> None:
        super().__init__("file_lost", "A stored file is missing or damaged. The server's log names it.")


class StoredFile(Shape):
    key: str
    """Relative to the store, so that a data folder can be moved."""
    size_bytes: int
    crc32: int
    sha256: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """For an upload, which must be told from every other. One that an earlier release stored has none."""
    pieces: int = Field(default=1, exclude_if=lambda pieces: pieces == 1)
    """How many files, as their producers wrote them, compaction has joined in it."""

    @property
    def checksum(self) -> Checksum:
        return Checksum(self.size_bytes, self.crc32)

    @property
    def name_of_copies(self) -> str:
        return f"{hashlib.sha256(f'{self.key} {self.crc32}'.encode()).hexdigest()[:32]}.parquet"


class Suspects(Shape):
    """/internal/suspect-files, of the service that the keys begin with."""

    keys: list[str] = Field(min_length=1)


@briefly(20_000)
def _path_in(root: Path, key: str) -> Path:
    """One load asks for each of a large table's paths several times, and making and hashing one is slow."""
    return root / key


class Store:
    def __init__(self, settings: Settings, service: str, peers: Peers | None = None) -> None:
        """With `peers`, a file's service is told when a read finds it lost or damaged."""
        self._peers = peers
        data_dir = settings.data_dir.resolve()
        self.room = Room(settings)
        self.cache: Cache | None = None
        self.home: Disk | Bucket = Disk(data_dir / "files")
        if url := settings.store_url:
            self.cache = Cache(data_dir / "cache" / service, settings.cache_mb * MIB)
            self.home = Bucket(s3_store(url, settings), url, self.cache)
        self.root = self.home.root
        self.own_folder = self.root / service
        # For work that is no job and publishes nothing. Each piece of it has a folder here, and removes it.
        self.scratch_folder = self.root / "scratch" / service
        self.filtered_copies = FilteredCopies(
            self.root / FILTERED / service, settings.filtered_copies_mb * MIB
        )

    @classmethod
    def of(cls, context: BareContext) -> Self:
        return cls(context.settings, context.name, context.peers)

    def path(self, file: StoredFile) -> Path:
        """It can be read once it has been fetched."""
        return _path_in(self.root, file.key)

    def key(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @asynccontextmanager
    async def scratch(self, purpose: str) -> AsyncIterator[Path]:
        """Whoever writes there first makes the folder."""
        folder = self.scratch_folder / new_id(purpose)
        try:
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def attempt_folder(self, job: JobRecord) -> Path:
        """Where a job is about to write. Raises DiskFull, so that it leaves the last of the room to others."""
        self.room.require()
        return self.folder_of(job)

    def folder_of(self, job: JobRecord) -> Path:
        """Each attempt writes apart, so one that lost its lease can't touch the files of its successor."""
        return self.own_folder / "tables" / job.asset_id / job.id / str(job.attempt)

    async def fetch(self, paths: Mapping[Path, Checksum | None], *, afresh: bool = False) -> None:
        """They can then be read until the calling task has ended. Raises FileLost, since no reader is to blame."""
        within = f"{self.root}{os.sep}"
        wanted = {path: checksum for path, checksum in paths.items() if str(path).startswith(within)}
        for path in wanted if afresh else ():
            checksums.forget(path)
        faulty = await self._faulty(wanted)
        if faulty and self.cache:
            for path in faulty:
                # One with no checksum may be work that the bucket hasn't got.
                if wanted[path]:
                    path.unlink(missing_ok=True)
            faulty = await self._faulty({path: wanted[path] for path in faulty})
        await self._report(faulty, back=_reported.intersection(wanted).difference(faulty))
        if faulty:
            raise FileLost

    async def fetched(self, *files: StoredFile) -> list[Path]:
        await self.fetch({self.path(file): file.checksum for file in files})
        return [self.path(file) for file in files]

    async def fetched_unless_lost(self, *files: StoredFile) -> list[Path] | None:
        """For work that can do without them, such as a sync that replaces their table."""
        with suppress(FileLost):
            return await self.fetched(*files)
        return None

    async def is_whole(self, file: StoredFile, *, afresh: bool = True) -> bool:
        """Of the store's own file, and never of a cache's copy. Unless `afresh`, an earlier reading may answer."""
        path = self.path(file)
        try:
            if self.cache:
                found = await asyncio.to_thread(self._measure_at_home, file.key)
            else:
                found = await (
                    asyncio.to_thread(checksums.measure, path) if afresh else checksums.checksum_of(path)
                )
        except OSError as error:
            return self._is_as_written(path, error, file.checksum, self.home.address)
        if found != file.checksum and afresh and not self.cache:
            # It may have rotted unchanged, and other processes must stop trusting their own readings.
            with suppress(OSError):
                os.utime(path)
        return self._is_as_written(path, found, file.checksum, self.home.address)

    async def require_whole(self, files: Iterable[StoredFile]) -> None:
        """For files that have waited unread, and are about to become current."""
        if faulty := [self.path(file) for file in set(files) if not await self.is_whole(file)]:
            await self._report(faulty)
            raise Conflict(
                "version_damaged", "A stored file of that version is missing or damaged. Nothing was changed."
            )

    async def make_durable(self, paths: Sequence[Path]) -> list[StoredFile]:
        """Call this before committing a manifest, which must never outlive its bytes."""
        await self.home.save([self.key(path) for path in paths])
        return await asyncio.to_thread(lambda: [self._described(path) for path in paths])

    async def borrow(self, files: Sequence[StoredFile], folder: Path) -> list[StoredFile]:
        """Another service's files, linked under names of our own. They must be kept before a manifest names them."""
        originals, links = await self.fetched(*files), [folder / file.name_of_copies for file in files]
        await asyncio.to_thread(_link, dict(zip(links, originals, strict=True)))
        return [
            file.model_copy(update={"key": self.key(link)}) for file, link in zip(files, links, strict=True)
        ]

    async def keep(self, keys: Iterable[str]) -> None:
        """Make borrowed files our own: their owner's collector can then no longer take them away.

        A bucket is sent the bytes that were checked here, since its own original may be damaged.
        """
        await self.home.save(list(keys))

    def _described(self, path: Path) -> StoredFile:
        return StoredFile(key=self.key(path), **checksums.measure(path)._asdict())

    def _measure_at_home(self, key: str) -> Checksum:
        with self.home.open(key) as file:
            crc32 = checksums.checksum(file)
            return Checksum(file.tell(), crc32)

    async def _faulty(self, wanted: Mapping[Path, Checksum | None]) -> list[Path]:
        await self.home.fetch([self.key(path) for path in wanted])
        return [path for path, checksum in wanted.items() if not await self._can_be_read(path, checksum)]

    async def _can_be_read(self, path: Path, written: Checksum | None) -> bool:
        try:
            path.stat()
            return written is None or self._is_as_written(
                path, await checksums.checksum_of(path), written, self.root
            )
        except OSError as error:
            return self._is_as_written(path, error, written, self.home.address)

    def _is_as_written(
        self, path: Path, found: Checksum | OSError, written: Checksum | None, place: object
    ) -> bool:
        if found == written:
            return True
        is_missing = isinstance(found, FileNotFoundError)
        if isinstance(found, OSError) and not is_missing and found.errno not in _LOST:
            log.warning("%s can't be read just now: %r", self.key(path), found)
            raise Unavailable("file store")
        fault = "missing from" if is_missing else "damaged in"
        log.error("%s is %s %s. Run `lastgood verify`.", self.key(path), fault, place)
        return False

    async def _report(self, faulty: Sequence[Path], back: Collection[Path] = ()) -> None:
        """A service that doesn't hear of it finds it in its own pass."""
        _reported.update(faulty)
        _reported.difference_update(back)
        keys = defaultdict(list)
        for key in map(self.key, (*faulty, *back)):
            keys[key.partition("/")[0]].append(key)
        for service, own in keys.items():
            if self._peers and service != "scratch":
                with suppress(Problem):
                    await self._peers.tell(service, "/suspect-files", Suspects(keys=own[:_MOST_REPORTED]))


def _link(originals: Mapping[Path, Path]) -> None:
    for link, original in originals.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        with checksums.same_bytes(original):
            link.hardlink_to(original)
