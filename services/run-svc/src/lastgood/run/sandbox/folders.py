"""Each step's process has a folder, locked for as long as its service lives. One that isn't locked is litter."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lastgood.run.sandbox.layout import Layout

_LOCK = "lock"
_MAX_ENTRIES = 10_000
_MAX_DEPTH = 20


class Folder:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        with _locked(parent):
            self.layout = Layout(Path(tempfile.mkdtemp(dir=parent)))
            self._lock = (self.layout.root / _LOCK).open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.layout.inputs.mkdir()
        self.layout.work.mkdir()

    def remove(self) -> None:
        _remove(self.layout.root)
        self._lock.close()


def sweep(parent: Path) -> None:
    """Remove what a killed service left. Other copies of the service may be at work in the same place."""
    if not parent.exists():
        return
    with _locked(parent):
        for folder in parent.iterdir():
            with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                _remove(folder)


def link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        # Another volume, or one without hard links.
        shutil.copyfile(source, target)


def is_overfull(work: Path, pid: int, max_bytes: int) -> bool:
    """Files that the process has deleted and keeps open count too. A folder that we can't measure is overfull."""
    total = 0
    try:
        for count, size in enumerate(_sizes(work, _MAX_DEPTH)):
            total += size
            if count >= _MAX_ENTRIES:
                return True
    except (RecursionError, PermissionError):
        return True
    return total + _deleted_bytes(pid) > max_bytes


def _sizes(folder: Path, depth: int) -> Iterator[int]:
    if not depth:
        raise RecursionError
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.stat(follow_symlinks=False).st_size
            if entry.is_dir(follow_symlinks=False):
                yield from _sizes(Path(entry.path), depth - 1)


def _deleted_bytes(pid: int) -> int:
    sizes = {}
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if not (status := descriptor.stat()).st_nlink:
                    sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    with (folder / _LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield


def _remove(root: Path) -> None:
    """Folders are moved to the top first: a step can nest them deeper than rmtree can recurse, or unreadable."""
    with suppress(OSError):
        waiting = [Layout(root).work]
        while waiting:
            for inner in [
                each for each in waiting.pop().iterdir() if each.is_dir() and not each.is_symlink()
            ]:
                inner.chmod(0o700)
                waiting.append(inner.rename(root / f"folder-{inner.stat().st_ino}"))
    shutil.rmtree(root, ignore_errors=True)
