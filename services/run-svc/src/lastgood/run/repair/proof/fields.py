"""An input as the proof sees it: each column with its exact type, and what its text looks like."""

import re
from dataclasses import dataclass

from lastgood.reader.columns import NUMBER_TYPES, ColumnType, quoted
from lastgood.run.repair.models import StepInput
from lastgood.run.repair.workbench import Workbench
from lastgood.tables.sql.inputs import TableInput

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Field:
    name: str
    type: ColumnType
    sql_type: str
    values: int
    """How many aren't NULL."""
    numbers: int
    """In a text column, how many are plain numbers."""

    @property
    def sql(self) -> str:
        return quoted(self.name)

    @property
    def is_text(self) -> bool:
        return self.sql_type == "VARCHAR"

    @property
    def holds_numbers(self) -> bool:
        return self.type in NUMBER_TYPES or 0 < self.numbers == self.values


@dataclass(frozen=True)
class Table:
    input: TableInput
    fields: tuple[Field, ...]
    row_count: int

    @property
    def name(self) -> str:
        return self.input.name


async def examine(bench: Workbench, given: StepInput) -> Table:
    types = {name: type_ for name, type_, *_ in await bench.rows("DESCRIBE t", t=given.table)}
    cells = ", ".join(_counts(quoted(each.name), types[each.name]) for each in given.columns)
    row_count, *counts = await bench.row(f"SELECT count(*), {cells} FROM t", t=given.table)
    fields = (
        Field(each.name, each.type, types[each.name], values, numbers)
        for each, values, numbers in zip(given.columns, counts[::2], counts[1::2], strict=True)
    )
    return Table(given.table, tuple(fields), row_count)


def _counts(column: str, sql_type: str) -> str:
    """Each FILTER would get a buffer as wide as the table."""
    return f"count({column}), " + (
        f"count(nullif({is_number(column)}, false))" if sql_type == "VARCHAR" else "0"
    )


def is_number(value: str) -> str:
    return f"regexp_full_match(trim({value}), '{NUMBER}')"


def scale_of(sql_type: str) -> int:
    found = re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", sql_type)
    return int(found[1]) if found else 0
