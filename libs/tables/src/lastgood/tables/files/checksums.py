"""The checksums of local files. A process reads a file for its checksum once, and again only when it has changed."""

import asyncio
import time
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import BinaryIO, NamedTuple

_MOST_REMEMBERED = 100_000
_TRUSTED_SECONDS = 24 * 3600
_BLOCK_BYTES = 1024**2


class Checksum(NamedTuple):
    size_bytes: int
    crc32: int


class _State(NamedTuple):
    device: int
    inode: int
    size: int
    changed_at: int
    """Unlike the time of the last write, no program can set it back."""


# For the whole process, since each part of a service makes a Store of its own.
_found: OrderedDict[_State, tuple[Checksum, float]] = OrderedDict()
_lock = Lock()
_readings: dict[_State, asyncio.Task[Checksum]] = {}


def checksum(file: BinaryIO) -> int:
    crc = 0
    while block := file.read(_BLOCK_BYTES):
        crc = zlib.crc32(block, crc)
    return crc


def measure(path: Path) -> Checksum:
    """Reads all of it, so it is for a thread."""
    with path.open("rb") as file:
        state, crc32 = _state(path), checksum(file)
        found = Checksum(file.tell(), crc32)
    _remember(state, (found, time.monotonic()))
    return found


async def checksum_of(path: Path) -> Checksum:
    """All who ask at once share one reading. Bytes can rot with no sign of a change, so an answer lasts a day."""
    state = _state(path)
    if (known := _found.get(state)) and time.monotonic() - known[1] < _TRUSTED_SECONDS:
        return known[0]
    if state not in _readings:
        _readings[state] = asyncio.create_task(asyncio.to_thread(measure, path))
        _readings[state].add_done_callback(lambda task: _readings.pop(state).cancelled() or task.exception())
    return await asyncio.shield(_readings[state])


def forget(path: Path) -> None:
    with suppress(OSError), _lock:
        _found.pop(_state(path), None)


@contextmanager
def same_bytes(path: Path) -> Iterator[None]:
    """For touching or linking a file, which would pass for a change."""
    before = _state(path)
    yield
    with _lock:
        known = _found.pop(before, None)
    if known:
        _remember(_state(path), known)


def _state(path: Path) -> _State:
    status = path.stat()
    return _State(status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)


def _remember(state: _State, known: tuple[Checksum, float]) -> None:
    with _lock:
        _found[state] = known
        if len(_found) > _MOST_REMEMBERED:
            _found.popitem(last=False)
