"""Brings a stored table's columns in line with those that have just been read, and loses no stored value."""

from collections.abc import Collection

import polars as pl

from lastgood.chassis.errors import Problem
from lastgood.ingest.syncing.names import free_name
from lastgood.ingest.syncing.parts import Parts
from lastgood.ingest.syncing.plan import HISTORY_COLUMNS


def align(
    table: Parts, wanted: pl.Schema, essential: Collection[str], retire: Collection[str] = ()
) -> list[str]:
    """Returns the columns that are new to it.

    A history can't be read from the source again. So a column that it must `retire`, or whose values don't survive
    their new type, stays as `former_NAME`.
    """
    stored = table.schema
    changed = [name for name in wanted if name in stored and stored[name] != wanted[name]]
    lossy = [name for name in changed if not _survives(table, name, stored[name], wanted[name])]
    if stuck := [name for name in lossy if name in essential]:
        raise Problem(
            "over_limit" if wanted[stuck[0]].is_decimal() else "type_changed",
            f"The stored values of {stuck[0]} don't fit the type that it now needs.",
        )
    renamed: dict[str, str] = {}
    for name in (*lossy, *(name for name in stored if name in retire)):
        renamed[name] = free_name(f"former_{name}", [*stored, *wanted, *renamed.values()])
    added = [name for name in wanted if name not in stored or name in renamed]
    if added or changed or renamed:
        order = [*(name for name in stored if name not in renamed), *added, *renamed.values()]
        order.sort(key=lambda name: name in HISTORY_COLUMNS and name in essential)
        columns = [
            (pl.lit(None) if name in added else pl.col(name)).cast(wanted[name]).alias(name)
            if name in wanted
            else pl.col(name)
            for name in order
        ]
        table.rewrite(lambda rows: rows.rename(renamed).with_columns(columns).select(order))
    return added


def _survives(table: Parts, name: str, old: pl.DataType, new: pl.DataType) -> bool:
    if new == pl.String:
        return True
    back = pl.col(name).cast(new, strict=False).cast(old, strict=False)
    try:
        return bool(table.scan().select(back.eq_missing(pl.col(name)).all()).collect().item())
    except pl.exceptions.PolarsError:
        return False
