"""What an upsert changed, worked out from the two versions' files. Only the files that they don't share are compared."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from lastgood.ingest.destinations.schemas import Rows
from lastgood.ingest.syncing.plan import IS_CURRENT, VALID_TO

_DIGEST = "\x1fdigest"


def scan(parts: Sequence[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(list(parts), glob=False, hive_partitioning=False)


def count(rows: Rows) -> int:
    return int(scan(rows.parts).select(pl.len()).collect().item()) if rows.parts else 0


def changed_keys(old: Rows, new: Rows, key: list[str]) -> pl.DataFrame:
    """Those that have gained, lost or changed a row."""
    unshared = ([each for each in a.parts if each not in b.parts] for a, b in ((new, old), (old, new)))
    if not (digests := [_digests(parts, key) for parts in unshared if parts]):
        return scan(new.parts).select(key).head(0).collect()
    return pl.concat(digests).unique(keep="none").select(key).unique().collect()


def removed_keys(changed: pl.DataFrame, new: Rows) -> pl.DataFrame:
    left = scan(new.parts).select(changed.columns).join(changed.lazy(), on=changed.columns, how="semi")
    return changed.lazy().join(left, on=changed.columns, how="anti").collect()


def among_the_new(rows: pl.DataFrame, old: Rows) -> pl.DataFrame:
    """Those that the old version doesn't have. Closing a history's row, or adding a column, doesn't make a row new."""
    before = scan(old.parts)
    shared = [
        name for name in before.collect_schema() if name in rows.schema and name not in (VALID_TO, IS_CURRENT)
    ]
    known = before.select(pl.col(name).cast(rows.schema[name], strict=False) for name in shared)
    return rows.lazy().join(known, on=shared, how="anti", nulls_equal=True, maintain_order="left").collect()


def _digests(parts: Sequence[Path], key: list[str]) -> pl.LazyFrame:
    """Of all of each key's rows, in any order."""
    rows = scan(parts).select(*key, pl.struct(pl.all()).hash().alias(_DIGEST))
    return rows.group_by(key).agg(pl.col(_DIGEST).cast(pl.Int128).sum())
