"""Queries, previews and downloads, each with the reader's own rights."""

import asyncio
from collections.abc import Sequence
from typing import BinaryIO

from lastgood.api.views import Result
from lastgood.assets.context import Context
from lastgood.chassis.errors import NotFound
from lastgood.chassis.identity import Person
from lastgood.tables.sql.binding import OpenTable, TableReader, provenance_of
from lastgood.tables.sql.engine import Engine
from lastgood.tables.sql.parsing import tables_in
from lastgood.view.receipts.issuing import Receipts


class Queries:
    def __init__(self, context: Context, engine: Engine, receipts: Receipts) -> None:
        self._context = context
        self._engine = engine
        self._receipts = receipts
        self._reader = TableReader(context)

    async def query(self, person: Person, sql: str, workspace_id: str | None) -> Result:
        tables = await self._reader.resolve(person.id, workspace_id, await tables_in(sql))
        return await self._answer(
            person, sql, await self._reader.open(tables), self._context.settings.query_rows
        )

    async def preview(self, person: Person, table_id: str, rows: int) -> Result:
        return await self._answer(person, "FROM t", await self._open(person, table_id), rows)

    async def download(self, person: Person, table_id: str) -> tuple[str, BinaryIO]:
        """The table's name, and an open CSV file."""
        tables = await self._open(person, table_id)
        person.require_download()
        return tables[0].access.asset.name, await self._engine.export("FROM t", [tables[0].input])

    async def _open(self, person: Person, table_id: str) -> list[OpenTable]:
        access = await self._context.catalog.open(person, table_id)
        if not access.asset.kind.is_table:
            raise NotFound("table")
        return await self._reader.open({"t": access})

    async def _answer(self, person: Person, sql: str, tables: Sequence[OpenTable], max_rows: int) -> Result:
        rows, receipt = await asyncio.gather(
            self._engine.rows(sql, [table.input for table in tables], max_rows),
            self._receipts.for_result(person.id, provenance_of(tables, person.id)),
        )
        return Result(**rows, **dict(receipt))
