"""The DuckDB connections that profiles are taken with."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "preserve_insertion_order": False,
}
_MEMORY_MIB = 256


def database() -> duckdb.DuckDBPyConnection:
    """A connection for one thread."""
    return _instance().cursor()


@cache
def _instance() -> duckdb.DuckDBPyConnection:
    """It is kept for the life of the process, since opening one takes longer than profiling a small table."""
    connection = duckdb.connect(config=_CONFIG)
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


@contextmanager
def spilling() -> Iterator[duckdb.DuckDBPyConnection]:
    with TemporaryDirectory(prefix="lastgood-") as folder:
        config = {"memory_limit": f"{_MEMORY_MIB}MiB", "temp_directory": folder}
        with duckdb.connect(config=_CONFIG | config) as connection:
            yield connection
