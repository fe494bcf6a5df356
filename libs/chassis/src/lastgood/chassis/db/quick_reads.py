"""Reads SQLite on the event loop, for the statements that take next to no time.

Handing a statement to a thread costs more than most of them do, and while the loop is busy that thread waits for the
interpreter's lock at every row.
"""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

PATIENCE_SECONDS = 0.002
_STEPS_BETWEEN_LOOKS = 2000


class QuickReads:
    def __init__(self, url: sa.URL, **options: Any) -> None:
        self._engine = sa.create_engine(
            url, isolation_level="AUTOCOMMIT", hide_parameters=True, connect_args={"timeout": 0, **options}
        )
        self._deadline: float | None = None

    def attempt(
        self, statement: sa.Executable, values: Mapping[str, Any]
    ) -> Sequence[sa.Row[*tuple[Any, ...]]] | None:
        """None if it takes too long, or would have to wait for a lock. It must then be run in a thread."""
        self._deadline = None
        try:
            return self._connection.execute(statement, values).all()
        except sa.exc.OperationalError:
            return None

    def close(self) -> None:
        if connection := vars(self).pop("_connection", None):
            connection.close()
        self._engine.dispose()

    @cached_property
    def _connection(self) -> sa.Connection:
        connection = self._engine.connect()
        driver: Any = connection.connection.driver_connection
        driver.set_progress_handler(self._is_overdue, _STEPS_BETWEEN_LOOKS)
        return connection

    def _is_overdue(self) -> bool:
        """From the first look, so that compiling the statement doesn't count."""
        self._deadline = self._deadline or time.perf_counter() + PATIENCE_SECONDS
        return time.perf_counter() > self._deadline
