"""One repair's scratch space. Our own SQL goes to a confined child, and a step's code to the runner.

Both read a table through its row filters, so a hidden row is never compared, copied or sampled.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from lastgood.chassis.processes.children import Children
from lastgood.chassis.settings import Settings
from lastgood.run.code import CodeFailed, Language, Written
from lastgood.run.runner import Runner
from lastgood.tables.files.store import Store
from lastgood.tables.sql.engine import new_task
from lastgood.tables.sql.inputs import SqlTask, TableInput

# A made-up value can send sound code into a long loop, as in `range(quantity)`.
_SECONDS_ON_A_COPY = 60

Inputs = tuple[TableInput, ...]


@dataclass(frozen=True)
class Result:
    path: Path
    written: Written

    @property
    def table(self) -> TableInput:
        return TableInput("result", (self.path,), None)


class Workbench:
    def __init__(
        self, settings: Settings, children: Children, runner: Runner, language: Language, folder: Path
    ) -> None:
        self._settings, self._children, self._runner = settings, children, runner
        self._language = language
        self._paths = (folder / f"{number}.parquet" for number in count())
        self._tables: dict[tuple[str, Inputs], Path] = {}
        self._results: dict[tuple[str, Inputs], Result | None] = {}

    async def rows(self, sql: str, **tables: TableInput) -> list[list[Any]]:
        with self._task(sql, _named(tables)) as task:
            answer = await self._children.run("query", task, seconds=self._settings.step_seconds)
        return list(answer["rows"])

    async def row(self, sql: str, **tables: TableInput) -> list[Any]:
        return (await self.rows(sql, **tables))[0]

    async def table(self, name: str, sql: str, /, **tables: TableInput) -> TableInput:
        """Written once, however many tries ask for it."""
        key = (sql, _named(tables))
        if key not in self._tables:
            path = next(self._paths)
            with self._task(*key) as task:
                await self._children.run("write", (task, path, True), seconds=self._settings.step_seconds)
            self._tables[key] = path
        return TableInput(name, (self._tables[key],), None)

    async def run(self, code: str, inputs: Inputs) -> Result:
        path = next(self._paths)
        return Result(path, await self._runner.run(self._language, code, inputs, path))

    async def attempt(self, code: str, inputs: Inputs, *, on_copy: bool = False) -> Result | None:
        """None if the code fails. The outcome is remembered."""
        if (code, inputs) not in self._results:
            self._results[code, inputs] = await self.attempt_again(code, inputs, on_copy=on_copy)
        return self._results[code, inputs]

    async def attempt_again(self, code: str, inputs: Inputs, *, on_copy: bool = False) -> Result | None:
        try:
            async with asyncio.timeout(_SECONDS_ON_A_COPY if on_copy else None):
                return await self.run(code, inputs)
        except (CodeFailed, TimeoutError):
            return None

    @contextmanager
    def _task(self, sql: str, inputs: Inputs) -> Iterator[SqlTask]:
        with new_task(self._settings, Store(self._settings, "run"), sql, inputs) as task:
            yield replace(task, max_rows=100_000)


def _named(tables: dict[str, TableInput]) -> Inputs:
    return tuple(replace(table, name=name) for name, table in tables.items())


def swapped(inputs: Sequence[TableInput], table: TableInput) -> Inputs:
    return tuple(table if each.name == table.name else each for each in inputs)
