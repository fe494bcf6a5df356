"""A store that is an S3 bucket. Child processes have no credentials, so they work on this replica's local copies."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from lastgood.chassis.errors import DiskFull, Unavailable, raise_if_disk_full
from lastgood.chassis.ids import new_id
from lastgood.chassis.settings import MIB
from lastgood.tables.files.cache import Cache
from lastgood.tables.files.disk import remove_files, sync_with_folders
from lastgood.tables.files.objects import cause_of, is_lost_file

log = logging.getLogger(__name__)

_AT_ONCE = 4
_PART_BYTES = 8 * MIB

_downloads: dict[Path, asyncio.Task[None]] = {}


class Bucket:
    def __init__(self, objects: S3Store, address: str, cache: Cache) -> None:
        self._objects = objects
        self._cache = cache
        self.root = cache.root
        self.address = address

    async def save(self, keys: Sequence[str]) -> None:
        self._cache.hold(keys)
        await asyncio.gather(asyncio.to_thread(sync_with_folders, self.root, keys), _each(self._upload, keys))
        self._cache.saved(keys)

    async def fetch(self, keys: Collection[str]) -> None:
        """A file that the bucket lacks is left missing, as it would be on a disk."""
        await _each(self._download_once, self._cache.hold(keys))

    async def read(self, key: str, start: int = 0) -> bytes:
        with _outages():
            found = await self._objects.get_async(key, options={"range": {"offset": start}} if start else {})
            return bytes(await found.bytes_async())

    async def state(self, key: str) -> Hashable:
        """It changes whenever the file does. The answer to a HEAD wouldn't tell a lost file from an outage."""
        with _outages():
            found = (await self._objects.get_async(key, options={"range": (0, 1)})).meta
        return self.address, key, found["e_tag"], found["last_modified"]

    def open(self, key: str) -> BinaryIO:
        """What the bucket holds now, whatever the cache has."""
        file = TemporaryFile()  # noqa: SIM115
        try:
            with _outages():
                file.writelines(self._objects.get(key).stream(MIB))
        except BaseException:
            file.close()
            raise
        file.seek(0)
        return file

    async def is_empty(self, folder: str) -> bool:
        with _outages():
            return not await anext(self._objects.list(folder, chunk_size=1), None)

    async def written_times(self, folder: str) -> dict[str, float]:
        with _outages():
            pages = self._objects.list(folder, chunk_size=1000)
            return {each["path"]: each["last_modified"].timestamp() async for page in pages for each in page}

    async def remove(self, keys: Collection[str]) -> None:
        with _outages():
            await self._objects.delete_async(list(keys))
        await asyncio.to_thread(remove_files, self.root, keys)

    async def _upload(self, key: str) -> None:
        with _outages():
            await self._objects.put_async(key, self.root / key, chunk_size=_PART_BYTES, max_concurrency=4)

    async def _download_once(self, key: str) -> None:
        """All who want a file share one download, which goes on if any of them gives up."""
        path = self.root / key
        if path not in _downloads and not path.exists():
            _downloads[path] = asyncio.create_task(self._download(key, path))
            _downloads[path].add_done_callback(
                lambda task: _downloads.pop(path).cancelled() or task.exception()
            )
        if path in _downloads:
            await asyncio.shield(_downloads[path])

    async def _download(self, key: str, path: Path) -> None:
        try:
            await self._copy_here(key, path)
        except DiskFull:
            if not self._cache.make_room():
                raise
            await self._copy_here(key, path)

    async def _copy_here(self, key: str, path: Path) -> None:
        """A copy gets its name only when it is whole and on the disk."""
        draft = self.root / "downloads" / new_id("part")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                with _outages(), draft.open("wb") as file:
                    async for piece in (await self._objects.get_async(key)).stream(_PART_BYTES):
                        await asyncio.to_thread(file.write, piece)
                    file.flush()
                    await asyncio.to_thread(os.fsync, file.fileno())
                self._cache.place(draft, path)
        except OSError as error:
            raise_if_disk_full(error)
            log.warning("A copy can't be written in %s: %r", self.root, error)
            raise Unavailable("file store") from None
        finally:
            draft.unlink(missing_ok=True)


async def _each(work: Callable[[str], Awaitable[None]], keys: Collection[str]) -> None:
    waiting = iter(keys)

    async def work_through() -> None:
        for key in waiting:
            await work(key)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(_AT_ONCE, len(keys))):
                group.create_task(work_through())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@contextmanager
def _outages() -> Iterator[None]:
    """Refused credentials count too. They are the operator's to mend, and no load or build is to blame."""
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        if is_lost_file(error):
            raise
        log.warning("The file store failed: %s", cause_of(error))
        raise Unavailable("file store") from None
