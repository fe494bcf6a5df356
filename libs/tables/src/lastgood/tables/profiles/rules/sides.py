"""The rule for a ledger whose two sides have changed places."""

from collections.abc import Iterator

from lastgood.api.gate import Picture, Point
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.rules.evidence import named, percent, rows_of, within
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.sides import Sides

_FEWEST = 20


def sides_reversed(comparison: Comparison) -> Iterator[Oddity]:
    for batch in comparison.batches:
        for now in batch.now.sides:
            usual = [each for one in batch.usual for each in one.sides]
            shares = [
                _reversed(now, each) for each in usual if (each.amounts, each.by) == (now.amounts, now.by)
            ]
            known = [each for each in shares if each is not None]
            if known and min(known) >= 0.95:
                yield _oddity(comparison, batch, now, min(known))


def _reversed(now: Sides, usual: Sides) -> float | None:
    """The share of rows whose label has changed sides. Both sides must show, since all prices can fall on one day."""
    shared = {label: rows for label, rows in now.rows.items() if label in usual.rows}
    total = sum(map(abs, shared.values()))
    if total < _FEWEST or abs(sum(shared.values())) > 0.8 * total:
        return None
    return sum(abs(rows) for label, rows in shared.items() if rows * usual.rows[label] < 0) / total


def _oddity(comparison: Comparison, batch: Batch, now: Sides, share: float) -> Oddity:
    first, *other = now.amounts
    start = (
        f"{named(first)} and {named(other[0])} look swapped in the {rows_of(batch)}"
        if other
        else f"The {rows_of(batch)}' {named(first)} may have had its sign flipped"
    )
    points = [Point(label="Before", value=0), Point(label="This load", value=share, is_suspect=True)]
    return Oddity(
        "columns_swapped" if other else "sign_flipped",
        first,
        f"{start}.",
        f"{start}: where their {named(now.by)} has always kept to one side, {percent(share)} are on the other.",
        Picture(title=f"Rows on the other side than their {named(now.by)} was", unit="share", points=points),
        detail="sides",
        rows=within(comparison, batch),
        also_explains=other,
    )
