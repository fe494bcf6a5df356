"""Wakes waiting tasks promptly. A signal is only a hint: every waiter also looks again after a while."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary


class Signals:
    def __init__(self) -> None:
        self._next: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def next(self, name: str) -> asyncio.Event:
        """Take this before looking for work, so that a signal sent during the look isn't missed."""
        return self._next.setdefault(name, asyncio.Event())

    def send(self, name: str) -> None:
        if event := self._next.pop(name, None):
            event.set()


async def wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
