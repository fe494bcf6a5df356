"""Snowflake as a destination. Rows go up as Parquet, and one statement then changes the table.

No transaction spans statements, because Snowflake keeps one open, with its locks, after its client has died.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any

import polars as pl
from snowflake.connector import SnowflakeConnection
from snowflake.connector.errors import Error

from lastgood.chassis.errors import Problem
from lastgood.ingest.destinations.contract import Check, Destination, Fault, Table
from lastgood.ingest.destinations.snowflake import rules
from lastgood.ingest.destinations.snowflake.session import explained, sign_in, use
from lastgood.ingest.destinations.snowflake.url import Account, parse
from lastgood.ingest.systems.location import Reach
from lastgood.reader.columns import quoted

# Each costs some tens of statements to find.
MAX_REFUSED = 20

_COPY_OPTIONS = (
    "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE USE_VECTORIZED_SCANNER = TRUE BINARY_AS_TEXT = FALSE) "
    "MATCH_BY_COLUMN_NAME = CASE_SENSITIVE ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
)
_INVALID = Fault("invalid_data", "Snowflake can't read one of the record's values as its column's type.")
_TOO_BIG = Fault("over_limit", "The record, or one of its values, is too big for Snowflake.")
_FAULTS: dict[int | None, Fault] = {
    **dict.fromkeys((100035, 100037, 100038, 100040, 100071), _INVALID),
    **dict.fromkeys((100039, 100046, 100069, 100074, 100078, 100082), _TOO_BIG),
}


def connect(url: str, reach: Reach) -> Destination:
    account = parse(url)
    reach.addresses(account.host)
    destination = Snowflake(account, sign_in(account))
    try:
        destination.enter()
    except Problem:
        destination.close()
        raise
    return destination


class Snowflake:
    table_names = rules.TABLE_NAMES
    column_names = rules.COLUMN_NAMES
    max_columns = rules.MAX_COLUMNS

    def __init__(self, account: Account, connection: SnowflakeConnection) -> None:
        self.address = account.shown
        self._account = account
        self._connection = connection
        self._stage = quoted(f"LASTGOOD_{secrets.token_hex(8).upper()}")

    def enter(self) -> None:
        use(self._connection, "database", self._account.database)
        use(self._connection, "schema", self._account.schema)
        if self._account.warehouse:
            use(self._connection, "warehouse", self._account.warehouse)

    def tables(self) -> set[str]:
        query = (
            "SELECT table_name FROM information_schema.tables WHERE table_catalog = ? AND table_schema = ?"
        )
        return {name for (name,) in self._run(query, self._account.database, self._account.schema)}

    def count(self, name: str) -> int:
        return int(self._run(f"SELECT COUNT(*) FROM {self._path(name)}")[0][0])

    def comment(self, name: str) -> str:
        query = (
            "SELECT comment FROM information_schema.tables "
            "WHERE table_catalog = ? AND table_schema = ? AND table_name = ?"
        )
        rows = self._run(query, self._account.database, self._account.schema, name)
        return (rows[0][0] if rows else None) or ""

    def set_comment(self, name: str, text: str) -> None:
        """COMMENT takes no parameters."""
        escaped = text.replace("\\", "\\\\").replace("'", "''")
        self._run(f"COMMENT ON TABLE {self._path(name)} IS '{escaped}'")

    def checks(self, table: Table) -> list[Check]:
        return rules.checks(table)

    def stage(self, table: Table, staging: str, frames: Iterable[pl.DataFrame]) -> dict[int, Fault]:
        columns = _definitions(_staged_names(table), table)
        self._run(f"CREATE OR REPLACE TRANSIENT TABLE {self._path(staging)} ({columns})")
        self._run(f"CREATE TEMPORARY STAGE IF NOT EXISTS {self._stage}")
        refused: dict[int, Fault] = {}
        sent = 0
        for frame in frames:
            with explained():
                refused.update(islice(self._load(staging, _as_sent(table, frame), sent), MAX_REFUSED + 1))
            if len(refused) > MAX_REFUSED:
                message = f"Snowflake refused more than {MAX_REFUSED} records. Its query history says why."
                raise Problem("destination_failed", message)
            sent += frame.height
        return refused

    def fits(self, table: Table, staging: str) -> bool:
        """Asked of Snowflake, since a column that someone has narrowed there would round what it is given."""
        there = self._described(table.name)
        return [there.get(name) for name in table.columns] == list(self._described(staging).values())

    def replace(self, table: Table, staging: str) -> None:
        target, rows = self._path(table.name), f"SELECT * FROM {self._path(staging)}"
        columns = _definitions(table.columns, table)
        if table.name not in self.tables():
            # Without COPY GRANTS, which would keep it from getting the schema's future grants.
            self._run(f"CREATE TABLE {target} ({columns}) AS {rows}")
        elif list(self._described(table.name)) == list(table.columns) and self.fits(table, staging):
            # It stays the same table, and so also keeps its policies, streams and history.
            self._run(f"INSERT OVERWRITE INTO {target} {rows}")
        else:
            self._run(f"CREATE OR REPLACE TABLE {target} ({columns}) COPY GRANTS AS {rows}")

    def merge(self, table: Table, staging: str, key: Sequence[str]) -> None:
        """Each staged key comes once to remove its old rows, and each staged row comes to match nothing."""
        staged = dict(zip(table.columns, map(quoted, _staged_names(table)), strict=True))
        keys = ", ".join(there if name in key else "NULL" for name, there in staged.items())
        same_key = " AND ".join(f"t.{quoted(name)} = s.{staged[name]}" for name in key)
        self._run(
            f"MERGE INTO {self._path(table.name)} AS t USING ("
            f'SELECT FALSE AS "REMOVES", {", ".join(staged.values())} FROM {self._path(staging)} '
            f"UNION ALL SELECT DISTINCT TRUE, {keys} FROM {self._path(staging)}"
            f') AS s ON s."REMOVES" AND {same_key} WHEN MATCHED THEN DELETE '
            f'WHEN NOT MATCHED AND NOT s."REMOVES" THEN INSERT ({", ".join(map(quoted, staged))}) '
            f"VALUES ({', '.join(f's.{each}' for each in staged.values())})"
        )

    def drop(self, name: str) -> None:
        self._run(f"DROP TABLE IF EXISTS {self._path(name)}")

    def close(self) -> None:
        with suppress(Error):
            self._connection.close()

    def _load(self, staging: str, frame: pl.DataFrame, start: int) -> Iterator[tuple[int, Fault]]:
        """COPY loads all of a file or none, so a refused row is found by halving."""
        try:
            self._copy(staging, frame)
        except Error as error:
            if error.errno not in _FAULTS or frame.is_empty():
                raise
            if half := frame.height // 2:
                yield from self._load(staging, frame[:half], start)
                yield from self._load(staging, frame[half:], start + half)
            else:
                yield start, _FAULTS[error.errno]

    def _copy(self, staging: str, frame: pl.DataFrame) -> None:
        name, content = f"{secrets.token_hex(8)}.parquet", BytesIO()
        frame.write_parquet(content, compression="snappy")
        content.seek(0)
        with self._connection.cursor() as cursor:
            put = f"PUT 'file://{name}' @{self._stage} AUTO_COMPRESS = FALSE OVERWRITE = TRUE"
            cursor.execute(put, file_stream=content)
            cursor.execute(f"COPY INTO {self._path(staging)} FROM @{self._stage}/{name} {_COPY_OPTIONS}")

    def _described(self, name: str) -> dict[str, tuple[Any, ...]]:
        with explained(), self._connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {self._path(name)} LIMIT 0")
            columns = cursor.description or []
        return {
            each.name: (each.type_code, each.internal_size, each.precision, each.scale) for each in columns
        }

    def _run(self, statement: str, *values: str) -> list[Any]:
        with explained(), self._connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())

    def _path(self, name: str) -> str:
        """In full, or a table that is missing here would be looked for in PUBLIC."""
        return ".".join(map(quoted, (self._account.database, self._account.schema, name)))


def _staged_names(table: Table) -> list[str]:
    """By position: a column that COPY fails to match by its name is filled with nulls, and no error."""
    return [f"C{position}" for position in range(len(table.columns))]


def _definitions(names: Iterable[str], table: Table) -> str:
    columns = zip(names, table.columns.values(), strict=True)
    return ", ".join(f"{quoted(name)} {rules.sql_type(kind)}" for name, kind in columns)


def _as_sent(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    columns = zip(_staged_names(table), table.columns.items(), strict=True)
    return pl.DataFrame({there: rules.as_sent(frame[name], kind) for there, (name, kind) in columns})
