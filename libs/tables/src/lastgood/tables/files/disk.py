"""A store that is a folder: this machine's, or one that all the services share."""

import asyncio
import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from lastgood.tables.files.checksums import state_of


class Disk:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.address = str(root)

    async def save(self, keys: Sequence[str]) -> None:
        await asyncio.to_thread(sync_with_folders, self.root, keys)

    async def fetch(self, keys: Collection[str]) -> None:
        """They are where they are read."""

    async def read(self, key: str, start: int = 0) -> bytes:
        with self.open(key) as file:
            file.seek(start)
            return await asyncio.to_thread(file.read)

    async def state(self, key: str) -> Hashable:
        """It changes whenever the file does."""
        return state_of(self.root / key)

    def open(self, key: str) -> BinaryIO:
        return (self.root / key).open("rb")

    async def is_empty(self, folder: str) -> bool:
        return next(files_in(self.root / folder), None) is None

    async def written_times(self, folder: str) -> dict[str, float]:
        def look() -> dict[str, float]:
            return {
                path.relative_to(self.root).as_posix(): status.st_mtime
                for path, status in files_in(self.root / folder)
            }

        return await asyncio.to_thread(look)

    async def remove(self, keys: Collection[str]) -> None:
        await asyncio.to_thread(remove_files, self.root, keys)


def files_in(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                yield path, path.lstat()


def sync_with_folders(root: Path, keys: Sequence[str]) -> None:
    paths = [root / key for key in keys]
    folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(root.parent)}
    for path in (*paths, *folders):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_files(root: Path, keys: Iterable[str]) -> None:
    """Of the folders left empty only a job's own go: one that jobs share may be about to get a new file."""
    for key in map(Path, keys):
        (root / key).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in key.parents:
                if any(part.startswith("job_") for part in folder.parts):
                    (root / folder).rmdir()
