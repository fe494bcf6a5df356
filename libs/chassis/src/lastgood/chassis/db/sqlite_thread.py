"""An aiosqlite connection that hands its thread only the calls that can wait or take time.

Each hand-over wakes the thread and then the event loop, which costs more than most statements do. Inside a transaction the
lock is held, and the disk is written only at the commit, so a statement has nothing to wait for.
"""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiosqlite

BEGIN = "BEGIN IMMEDIATE"
TURN_SECONDS = 0.005
"""How long a transaction may keep the event loop to itself."""


class Connection(aiosqlite.Connection):
    def __init__(self, path: str, **options: Any) -> None:
        options["check_same_thread"] = False
        super().__init__(lambda: sqlite3.connect(path, **options), iter_chunk_size=64)
        self._thread.daemon = True
        self._unanswered = 0
        self._turn_ends = 0.0

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._running and self._connection and not self._unanswered:
            if self._is_instant(fn, *args):
                return fn(*args, **kwargs)
            if args[:1] == (BEGIN,) and self._begins_at_once():
                return None
        # A call that is cancelled stays counted, since the thread may still be at it.
        self._unanswered += 1
        try:
            answer = await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]
        except sqlite3.Error:
            self._unanswered -= 1
            raise
        self._unanswered -= 1
        self._turn_ends = time.perf_counter() + TURN_SECONDS
        return answer

    def _begins_at_once(self) -> bool:
        """It does unless another process is writing."""
        [(patience,)] = self._conn.execute("PRAGMA busy_timeout")
        self._conn.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            self._conn.execute(BEGIN)
        self._conn.execute(f"PRAGMA busy_timeout = {patience}")
        self._turn_ends = time.perf_counter() + TURN_SECONDS
        return self._conn.in_transaction

    def _is_instant(self, fn: Callable[..., Any], first: object = None, *_: object) -> bool:
        connection = self._conn
        if not isinstance(getattr(fn, "__self__", None), sqlite3.Cursor):
            return fn == connection.cursor or (fn == connection.rollback and not connection.in_transaction)
        if fn.__name__ == "close":
            return True
        # Whatever is done to many rows at once is a deletion, or is given many rows.
        is_bulk = fn.__name__ == "executemany" or str(first).startswith("DELETE")
        return connection.in_transaction and not is_bulk and time.perf_counter() < self._turn_ends
