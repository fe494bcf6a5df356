"""Queries, previews and downloads, each with the reader's own rights."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from lastgood.chassis.assets import Access
from lastgood.chassis.children import ChildDied, Children
from lastgood.chassis.context import BareContext
from lastgood.chassis.errors import NotFound, Problem
from lastgood.chassis.identity import Person
from lastgood.chassis.settings import MIB
from lastgood.chassis.shapes import Shape
from lastgood.tables.columns import Column
from lastgood.tables.inputs import SqlTask
from lastgood.tables.reader import OpenTable, TableReader
from lastgood.tables.sql import parse_query, tables_read

log = logging.getLogger(__name__)

CHILDREN = 4

# DuckDB's own limit misses large strings and Arrow's buffers, so the system sets a second one above it.
_HEADROOM_MB = 1024


class InputVersion(Shape):
    id: str
    name: str
    version: int


class Result(Shape):
    columns: list[Column]
    rows: list[list[Any]]
    truncated: bool
    """True when the query had more rows than an answer may hold."""
    inputs: list[InputVersion]


class Queries:
    def __init__(self, context: BareContext) -> None:
        self._context = context
        self._settings = context.settings
        self._reader = TableReader(context)
        self.children = Children(
            "lastgood.view.tasks", CHILDREN, (self._settings.query_memory_mb + _HEADROOM_MB) * MIB
        )

    async def query(self, person: Person, sql: str, workspace_id: str | None) -> Result:
        tables = await self._reader.resolve(person.id, workspace_id, tables_read(parse_query(sql)))
        return await self._answer(sql, await self._reader.open(tables), self._settings.query_rows)

    async def preview(self, person: Person, table_id: str, rows: int) -> Result:
        return await self._answer(
            "FROM t", await self._reader.open({"t": await self._table(person, table_id)}), rows
        )

    async def download(self, person: Person, table_id: str) -> tuple[str, BinaryIO]:
        """The table's name, and an open CSV file that is gone once it is closed."""
        access = await self._table(person, table_id)
        person.require_download()
        async with self._task("FROM t", await self._reader.open({"t": access})) as task:
            path = await self.children.run("export", task, seconds=self._settings.build_seconds)
            return access.asset.name, Path(path).open("rb")

    async def _table(self, person: Person, table_id: str) -> Access:
        access = await self._context.catalog.open(person, table_id)
        if not access.asset.kind.is_table:
            raise NotFound("table")
        return access

    async def _answer(self, sql: str, tables: Sequence[OpenTable], max_rows: int) -> Result:
        async with self._task(sql, tables, max_rows) as task:
            answer = await self.children.run("query", task, seconds=self._settings.query_seconds)
        inputs = [
            InputVersion(
                id=table.access.asset.id, name=table.access.asset.name, version=table.version.version
            )
            for table in tables
        ]
        return Result(**answer, inputs=inputs)

    @asynccontextmanager
    async def _task(
        self, sql: str, tables: Sequence[OpenTable], max_rows: int | None = None
    ) -> AsyncIterator[SqlTask]:
        memory_mb = self._settings.query_memory_mb
        with TemporaryDirectory(prefix="lastgood-") as scratch:
            try:
                yield SqlTask(sql, tuple(table.input for table in tables), Path(scratch), memory_mb, max_rows)
            except ChildDied as died:
                log.warning("A query's process ended: %s", died)
                message = f"The query's process ended early. It may need more than the memory limit of {memory_mb} MB."
                raise Problem("query_crashed", message) from None
