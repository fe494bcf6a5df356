"""Stores a query's result as Parquet, so that reading it back gives what the query gave. Runs inside a child process."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from lastgood.chassis.errors import Problem
from lastgood.tables.columns import Column
from lastgood.tables.confined import BATCH_ROWS
from lastgood.tables.results import columns_of

# A sum of integers is a HUGEINT, which Arrow would turn into a decimal. Parquet has no type for the rest.
_STORED_AS = {
    **dict.fromkeys(("hugeint", "uhugeint"), "BIGINT"),
    **dict.fromkeys(
        ("interval", "union", "bit", "bignum", "enum", "uuid", "time with time zone", "variant"), "VARCHAR"
    ),
}


def write_parquet(relation: duckdb.DuckDBPyRelation, path: Path, max_bytes: int) -> tuple[list[Column], int]:
    """Returns the columns and the number of rows."""
    cells = []
    for position, (name, type_) in enumerate(
        zip(_distinct(relation.columns), relation.types, strict=True), 1
    ):
        cast = f"::{_STORED_AS[type_.id]}" if type_.id in _STORED_AS else ""
        cells.append('#{}{} AS "{}"'.format(position, cast, name.replace('"', '""')))
    stored = relation.project(", ".join(cells))
    batches, row_count = stored.to_arrow_reader(BATCH_ROWS), 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            row_count += batch.num_rows
            if path.stat().st_size > max_bytes:
                raise Problem("result_too_large", f"The result is over the limit of {max_bytes:,} bytes.")
    return columns_of(stored), row_count


def _distinct(names: Iterable[str]) -> list[str]:
    """As in DuckDB's own views, the second `id` of a join becomes `id_1`."""
    taken: dict[str, str] = {}
    for name in names:
        tries = (f"{name}_{number}" if number else name for number in count())
        free = next(each for each in tries if each.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())
