"""Where files live. A stored file never changes, and only the collector removes one."""

import asyncio
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from lastgood.chassis.jobs.records import JobRecord
from lastgood.chassis.settings import Settings
from lastgood.chassis.shapes import Shape


class StoredFile(Shape):
    key: str
    """Relative to the store, so that a data folder can be moved."""
    size_bytes: int
    crc32: int


class Store:
    def __init__(self, settings: Settings, service: str) -> None:
        self.root = settings.data_dir.resolve() / "files"
        self.own_folder = self.root / service
        # For work that is no job and publishes nothing. Each piece of it has a folder here, and removes it.
        self.scratch_folder = self.root / "scratch" / service

    def path(self, file: StoredFile) -> Path:
        return self.root / file.key

    def key(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def attempt_folder(self, job: JobRecord) -> Path:
        """Each attempt writes apart, so one that lost its lease can't touch the files of its successor."""
        return self.own_folder / "tables" / job.asset_id / job.id / str(job.attempt)

    async def make_durable(self, paths: Sequence[Path]) -> list[StoredFile]:
        """Call this before committing a manifest, which must never outlive its bytes."""
        return await asyncio.to_thread(self._make_durable, paths)

    async def keep(self, files: Sequence[StoredFile], folder: Path) -> list[StoredFile]:
        """Our own copy of another service's files, which its collector can't take away. Links take no space."""
        return await asyncio.to_thread(self._keep, files, folder)

    def own_files(self) -> Iterator[Path]:
        for folder, _, names in os.walk(self.own_folder):
            yield from (Path(folder, name) for name in names)

    def _keep(self, files: Sequence[StoredFile], folder: Path) -> list[StoredFile]:
        folder.mkdir(parents=True, exist_ok=True)
        copies = [folder / f"{number}.parquet" for number in range(len(files))]
        for file, copy in zip(files, copies, strict=True):
            copy.hardlink_to(self.path(file))
        self._sync(copies)
        return [
            file.model_copy(update={"key": self.key(copy)}) for file, copy in zip(files, copies, strict=True)
        ]

    def _make_durable(self, paths: Sequence[Path]) -> list[StoredFile]:
        self._sync(paths)
        return [
            StoredFile(key=self.key(path), size_bytes=path.stat().st_size, crc32=checksum(path))
            for path in paths
        ]

    def _sync(self, paths: Sequence[Path]) -> None:
        folders = {
            folder for path in paths for folder in path.parents if folder.is_relative_to(self.root.parent)
        }
        for path in (*paths, *folders):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1024**2):
            crc = zlib.crc32(block, crc)
    return crc
