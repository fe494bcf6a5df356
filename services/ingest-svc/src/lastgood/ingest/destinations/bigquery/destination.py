"""BigQuery as a destination: load jobs into a staging table, then one transaction or one copy job."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import polars as pl
from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from lastgood.ingest.destinations.bigquery import rules
from lastgood.ingest.destinations.bigquery.client import client_for
from lastgood.ingest.destinations.bigquery.errors import translated
from lastgood.ingest.destinations.bigquery.rules import quoted
from lastgood.ingest.destinations.bigquery.url import Account, parse
from lastgood.ingest.destinations.contract import Busy, Check, Destination, Fault, Table
from lastgood.ingest.systems.location import Reach
from lastgood.reader.columns import ColumnType

LOAD_BYTES = 2**30
"""How much is gathered on disk for one load job. A table can have only 1,500 of them a day."""
# The client's own default is to go on for ten minutes.
RETRY = bigquery.DEFAULT_RETRY.with_delay(initial=0.25).with_timeout(2)


def connect(url: str, reach: Reach) -> Destination:
    account = parse(url)
    return BigQuery(account, client_for(account, reach))


class BigQuery:
    table_names = rules.TABLE_NAMES
    column_names = rules.COLUMN_NAMES
    max_columns = rules.MAX_COLUMNS

    def __init__(self, account: Account, client: bigquery.Client) -> None:
        self.address = account.shown
        self._client = client
        self._dataset = bigquery.DatasetReference(account.project, account.dataset)

    @translated()
    def tables(self) -> set[str]:
        return {
            each.table_id for each in self._client.list_tables(self._dataset, page_size=1000, retry=RETRY)
        }

    @translated()
    def count(self, name: str) -> int:
        [row] = self._query(f"SELECT COUNT(*) FROM {self._path(name)}")
        return int(row[0])

    @translated()
    def comment(self, name: str) -> str:
        with suppress(NotFound):
            return self._client.get_table(self._dataset.table(name), retry=RETRY).description or ""
        return ""

    @translated()
    def set_comment(self, name: str, text: str) -> None:
        table = bigquery.Table(self._dataset.table(name))
        table.description = text
        self._client.update_table(table, ["description"], retry=RETRY)

    def checks(self, table: Table) -> list[Check]:
        return rules.checks(table)

    @translated()
    def stage(self, table: Table, staging: str, frames: Iterable[pl.DataFrame]) -> dict[int, Fault]:
        """BigQuery names only the first few rows that it refuses, so any that the checks missed fails the load."""
        self._require_idle(staging)
        self._client.create_table(bigquery.Table(self._dataset.table(staging), _schema(table)), True, RETRY)
        for file in _files(table, frames):
            self._load(table, staging, file)
        return {}

    @translated()
    def fits(self, table: Table, staging: str) -> bool:
        return _types(_schema(table)).items() <= self._types_there(table.name).items()

    @translated()
    def replace(self, table: Table, staging: str) -> None:
        """A transaction can't change columns. A copy job can, but it drops row access policies."""
        if list(self._types_there(table.name).items()) == list(_types(_schema(table)).items()):
            self._swap_rows(table, staging, "TRUE")
            return
        self._require_idle(table.name)
        self._client.copy_table(
            self._dataset.table(staging),
            self._dataset.table(table.name),
            job_id_prefix=self._job_prefix(table.name),
            job_config=bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE"),
            retry=RETRY,
        ).result(retry=RETRY)

    @translated()
    def merge(self, table: Table, staging: str, key: Sequence[str]) -> None:
        """Not MERGE, which refuses a key that has several staged rows."""
        same = " AND ".join(f"{_key(table, 'staged', each)} = {_key(table, 'target', each)}" for each in key)
        self._swap_rows(
            table, staging, f"EXISTS (SELECT 1 FROM {self._path(staging)} AS staged WHERE {same})"
        )

    @translated()
    def drop(self, name: str) -> None:
        self._client.delete_table(self._dataset.table(name), retry=RETRY, not_found_ok=True)

    def close(self) -> None:
        self._client.close()

    def _load(self, table: Table, staging: str, file: IO[bytes]) -> None:
        config = bigquery.LoadJobConfig(
            schema=_schema(table),
            source_format="NEWLINE_DELIMITED_JSON",
            create_disposition="CREATE_NEVER",
            write_disposition="WRITE_APPEND",
            max_bad_records=0,
        )
        self._client.load_table_from_file(
            file,
            self._dataset.table(staging),
            rewind=True,
            num_retries=1,
            job_id_prefix=self._job_prefix(staging),
            job_config=config,
        ).result(retry=RETRY)

    def _types_there(self, name: str) -> dict[str, tuple[str, int | None]]:
        with suppress(NotFound):
            return _types(self._client.get_table(self._dataset.table(name), retry=RETRY).schema)
        return {}

    def _swap_rows(self, table: Table, staging: str, leaving: str) -> None:
        self._require_idle(table.name)
        target, columns = self._path(table.name), ", ".join(map(quoted, table.columns))
        # An unqualified name that is also the table's would mean the whole row.
        values = ", ".join(f"staged.{quoted(each)}" for each in table.columns)
        self._query(
            "BEGIN TRANSACTION;\n"
            f"DELETE FROM {target} AS target WHERE {leaving};\n"
            f"INSERT INTO {target} ({columns}) SELECT {values} FROM {self._path(staging)} AS staged;\n"
            "COMMIT TRANSACTION;",
            self._job_prefix(table.name),
        )

    def _query(self, sql: str, prefix: str = "lastgood_") -> list[Any]:
        config = bigquery.QueryJobConfig(use_query_cache=False)
        job = self._client.query(sql, config, job_id_prefix=prefix, retry=RETRY, job_retry=None)
        return list(job.result(retry=RETRY, job_retry=None))

    def _require_idle(self, name: str) -> None:
        """A job outlives the process that began it, and could otherwise finish after a newer one, and undo it."""
        for state in ("pending", "running"):
            for job in self._client.list_jobs(state_filter=state, retry=RETRY):
                if job.state != "DONE" and (job.job_id or "").startswith(self._job_prefix(name)):
                    raise Busy

    def _job_prefix(self, name: str) -> str:
        return f"lastgood_{hashlib.sha256(self._path(name).encode()).hexdigest()[:16]}_"

    def _path(self, name: str) -> str:
        return quoted(f"{self._dataset.project}.{self._dataset.dataset_id}.{name}")


def _schema(table: Table) -> list[bigquery.SchemaField]:
    return [bigquery.SchemaField(name, rules.type_of(kind)) for name, kind in table.columns.items()]


def _types(schema: Iterable[bigquery.SchemaField]) -> dict[str, tuple[str, int | None]]:
    """Ours have no precision. One that has, such as NUMERIC(9, 2), would round what it is given."""
    return {each.name: (each.field_type, each.precision) for each in schema}


def _key(table: Table, alias: str, name: str) -> str:
    """NaN doesn't equal itself, but its text does."""
    column = f"{alias}.{quoted(name)}"
    return f"CAST({column} AS STRING)" if table.columns[name].type is ColumnType.FLOAT else column


def _files(table: Table, frames: Iterable[pl.DataFrame]) -> Iterator[IO[bytes]]:
    """Lines of JSON. A file has no name, so a crash leaves none behind."""
    values = [rules.as_loaded(*column) for column in table.columns.items()]
    remaining = (frame for frame in frames if frame.height)
    while True:
        with tempfile.TemporaryFile() as file:
            while file.tell() < LOAD_BYTES and (frame := next(remaining, None)) is not None:
                file.write(frame.select(values).write_ndjson().encode())
            if not file.tell():
                return
            yield file
