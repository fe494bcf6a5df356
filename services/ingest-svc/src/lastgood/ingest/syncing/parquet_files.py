"""Someone else's Parquet file, in our types."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lastgood.chassis.errors import Problem
from lastgood.ingest.syncing import rejections
from lastgood.ingest.syncing.conversion import far_out, misfit
from lastgood.ingest.syncing.names import column_names
from lastgood.ingest.syncing.reporting import require_within_limits
from lastgood.ingest.systems.database import BATCH_CELLS
from lastgood.ingest.systems.schemas import DECIMAL_DIGITS
from lastgood.reader.columns import ColumnType


def read_parquet(path: Path, max_columns: int) -> tuple[int, Iterator[pl.DataFrame]]:
    """The number of rows by its footer, and at least one batch."""
    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowException, OSError):
        raise _damaged() from None
    require_within_limits(file.schema_arrow.names, max_columns)
    return file.metadata.num_rows, _batches(file)


def set_aside_far_times(rows: pl.DataFrame, first_line: int) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows to load, and the accounts of the others."""
    types = {pl.Date: ColumnType.DATE, pl.Datetime: ColumnType.TIMESTAMP}
    checks = [
        misfit(far, name, types[type(type_)])
        for name, type_ in rows.schema.items()
        if type(type_) in types and (far := far_out(rows[name])).any()
    ]
    if not checks:
        return rows, None
    # Such a time may have no spelling, so it is kept as the number that the file holds.
    text = rows.with_columns(
        pl.when(~check.failing).then(pl.col(name)).cast(pl.String).fill_null(pl.col(name).to_physical())
        for check in checks
        if (name := check.column)
    ).cast(pl.String)
    failing, accounts = rejections.rejected(text, text, checks, [], first_line)
    return rows.filter(~failing), accounts.select(rejections.AS_KEPT_ASIDE)


def _batches(file: pq.ParquetFile) -> Iterator[pl.DataFrame]:
    written = file.schema_arrow.names
    if len(set(written)) < len(written):
        raise Problem("invalid_name", "Two of its columns have the same name.")
    names = list(column_names(written, {}, ()).values())
    try:
        batches = file.iter_batches(max(1000, 4 * BATCH_CELLS // len(names)))
        for batch in batches if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
            rows = pl.DataFrame(pa.table(list(map(_for_polars, batch.columns, names)), names))
            yield rows.select(_ours(pl.col(name), type_).alias(name) for name, type_ in rows.schema.items())
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise _damaged() from None


def _for_polars(column: pa.Array, name: str) -> pa.Array:
    """Polars can't take an extension type, a 256-bit decimal, or a zone such as +05:30."""
    type_ = column.type
    if isinstance(type_, pa.BaseExtensionType):
        return _for_polars(column.cast(type_.storage_type), name)
    if pa.types.is_timestamp(type_) and type_.tz:
        return column.cast(pa.timestamp(type_.unit, "UTC"))
    if pa.types.is_float16(type_):
        return column.cast(pa.float64())
    if not pa.types.is_decimal256(type_):
        return column
    try:
        return column.cast(pa.decimal128(DECIMAL_DIGITS, min(type_.scale, DECIMAL_DIGITS)))
    except pa.ArrowInvalid:
        raise Problem(
            "over_limit", f"A value of {name} is over the limit of {DECIMAL_DIGITS} digits."
        ) from None


def _ours(column: pl.Expr, type_: pl.DataType) -> pl.Expr:
    match type_:
        case pl.UInt64():
            return column.cast(pl.Decimal(DECIMAL_DIGITS, 0))
        case pl.Decimal():
            return column.cast(pl.Decimal(DECIMAL_DIGITS, type_.scale))
        case pl.Float32():
            # Widened bit for bit, 0.1 would become 0.10000000149.
            return column.cast(pl.String).cast(pl.Float64)
        case pl.Float64() | pl.Boolean() | pl.Date() | pl.Datetime():
            return column
        case pl.Binary():
            return column.bin.encode("hex").str.to_uppercase()
        case pl.Duration() | pl.Time():
            return column.dt.to_string("iso")
    if type_.is_nested():
        wrapped = pl.struct(column.alias("v")).struct.json_encode()
        return pl.when(column.is_not_null()).then(wrapped.str.strip_prefix('{"v":').str.strip_suffix("}"))
    return column.cast(pl.Int64 if type_.is_integer() else pl.String)


def _damaged() -> Problem:
    return Problem("invalid_data", "It isn't a whole Parquet file, or has a type that can't be read.")
