"""A query's result in Lastgood's own types, for JSON and for CSV. Runs inside a child process."""

import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.csv

from lastgood.chassis.errors import Problem
from lastgood.reader.columns import Column, ColumnType, shortened
from lastgood.reader.formulas import FORMULA_START, inert
from lastgood.tables.sql.confined import BATCH_ROWS

MAX_ANSWER_BYTES = 32 * 1024**2

_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_TYPES = {
    **{sign + name: ColumnType.INTEGER for name in _INTEGERS for sign in ("", "u")},
    "decimal": ColumnType.DECIMAL,
    "float": ColumnType.FLOAT,
    "double": ColumnType.FLOAT,
    "boolean": ColumnType.BOOLEAN,
    "date": ColumnType.DATE,
}

_TO_JSON: dict[ColumnType, Callable[[Any], Any]] = {
    ColumnType.INTEGER: int,
    ColumnType.DECIMAL: lambda value: format(Decimal(value), "f"),
    ColumnType.FLOAT: lambda value: value if math.isfinite(value) else str(value),
}


def columns_of(relation: duckdb.DuckDBPyRelation) -> list[Column]:
    """Lists, intervals and whatever else has no type of ours become text."""
    types = [
        ColumnType.TIMESTAMP if type_.id.startswith("timestamp") else _TYPES.get(type_.id, ColumnType.TEXT)
        for type_ in relation.types
    ]
    return [Column(shortened(name), type_) for name, type_ in zip(relation.columns, types, strict=True)]


def as_json(relation: duckdb.DuckDBPyRelation, max_rows: int) -> dict[str, Any]:
    columns = columns_of(relation)
    spelt = ", ".join(_spelt(position, column.type) for position, column in enumerate(columns, 1))
    table = relation.project(spelt).limit(max_rows + 1).to_arrow_table()
    if table.nbytes > MAX_ANSWER_BYTES:
        raise Problem(
            "result_too_large", f"The result is over the limit of {MAX_ANSWER_BYTES // 1024**2} MB."
        )
    cells = []
    for column, values in zip(columns, table.slice(0, max_rows).columns, strict=True):
        convert = _TO_JSON.get(column.type)
        cells.append(
            [convert(value) if convert and value is not None else value for value in values.to_pylist()]
        )
    return {
        "columns": [{"name": column.name, "type": column.type} for column in columns],
        "rows": list(zip(*cells, strict=True)),
        "truncated": table.num_rows > max_rows,
    }


def write_csv(relation: duckdb.DuckDBPyRelation, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which keeps it text."""
    columns = columns_of(relation)
    cells = [
        f"regexp_replace({_spelt(position, column.type)}, '{FORMULA_START}', '''\\0')"
        if column.type is ColumnType.TEXT
        else _spelt(position, column.type)
        for position, column in enumerate(columns, 1)
    ]
    batches = relation.project(", ".join(cells)).to_arrow_reader(BATCH_ROWS)
    names = [inert(column.name) for column in columns]
    schema = batches.schema.empty_table().rename_columns(names).schema
    with pyarrow.csv.CSVWriter(str(path), schema) as writer:
        for batch in batches:
            writer.write_batch(batch.rename_columns(names))


def _spelt(position: int, type_: ColumnType) -> str:
    """DuckDB writes out the dates itself, since Python's can't hold all of them."""
    if type_ is ColumnType.TIMESTAMP:
        return f"replace(replace(#{position}::VARCHAR, ' ', 'T'), '+00', 'Z')"
    return f"#{position}::VARCHAR" if type_ in (ColumnType.TEXT, ColumnType.DATE) else f"#{position}"
