"""The rule for two columns that have changed places."""

from collections.abc import Iterator
from itertools import combinations
from math import log
from statistics import mean

from lastgood.api.gate import Picture, Point
from lastgood.chassis.numbers import about
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.rules.evidence import named, rows_of, within
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.rules.values import columns_of, is_label, sized
from lastgood.tables.profiles.summaries import Figures

_FEWEST = 10
_MOST_SUSPECTS = 40


def columns_swapped(comparison: Comparison) -> Iterator[Oddity]:
    for batch in (each for each in comparison.batches if each.now.seen >= _FEWEST):
        usable = {
            name: [each for each, _ in seen if each.sizes and each.is_number == now.is_number]
            for name, now, seen in columns_of(batch)
            if now.sizes and sized(now, batch.now.seen) >= _FEWEST / 2
        }
        usable = {name: seen for name, seen in usable.items() if seen}
        off = {name: _distance(batch.now.columns[name], seen) for name, seen in usable.items()}
        suspects = [name for name in usable if off[name] > 0.2][:_MOST_SUSPECTS]
        crossed = [pair for pair in _crossed(batch) if all(name in usable for name in pair)]
        # A swap moves both alike. Amounts in cents also overtake the ids beside them, which stay as they were.
        crossed = [(first, second) for first, second in crossed if abs(off[first] - off[second]) < 1]
        for first, second in dict.fromkeys([*combinations(suspects, 2), *crossed]):
            a, b = batch.now.columns[first], batch.now.columns[second]
            if a.is_number != b.is_number or (is_label(first, a) and is_label(second, b)):
                continue
            swapped = _distance(a, usable[second]) + _distance(b, usable[first])
            straight = off[first] + off[second]
            if swapped < (
                straight * 1.05 if (first, second) in crossed else min(straight / 3, straight - 0.8)
            ):
                yield _swapped(comparison, batch, first, second)


def _crossed(batch: Batch) -> Iterator[tuple[str, str]]:
    """Pairs in which the one that was nearly always the larger is now nearly always the smaller."""
    usual = [{(first, second): share for first, second, share in each.above} for each in batch.usual]
    for first, second, share in batch.now.above:
        seen = [each[first, second] for each in usual if (first, second) in each]
        if seen and all(abs(share - each) > 0.85 for each in seen):
            yield first, second


def _distance(now: Figures, usual: list[Figures]) -> float:
    """From the nearest of them. 1 is about as far as values three times the size."""
    return min(
        mean(abs(log(a / b)) for a, b in zip(now.sizes, each.sizes, strict=True))
        + sum(abs(getattr(now, share) - getattr(each, share)) for share in ("blank", "zero", "negative"))
        + (now.is_whole != each.is_whole) / 4
        + sum(abs(now.labels.get(one, 0) - each.labels.get(one, 0)) for one in now.labels | each.labels) / 2
        for each in usual
    )


def _swapped(comparison: Comparison, batch: Batch, first: str, second: str) -> Oddity:
    (a, b), what = (batch.now.columns[name] for name in (first, second)), "median"
    earlier = [_median_before(batch, name) for name in (first, second)]
    what += "" if a.is_number else " length"
    start = f"{named(first)} and {named(second)} look swapped in the {rows_of(batch)}"
    points = [
        Point(label=named(name), value=now.median, earlier=was, is_suspect=True)
        for name, now, was in zip((first, second), (a, b), earlier, strict=True)
    ]
    return Oddity(
        "columns_swapped",
        first,
        f"{start}.",
        f"{start}: each has values like the other's. Their {what}s are {about(a.median)} and {about(b.median)}, "
        f"and were {about(earlier[0])} and {about(earlier[1])}.",
        Picture(title=f"Each column's {what}", unit="number", points=points),
        detail=second,
        rows=within(comparison, batch),
        also_explains=[second],
    )


def _median_before(batch: Batch, name: str) -> float:
    return next(
        each.columns[name].median
        for each in batch.usual[::-1]
        if name in each.columns and each.columns[name].sizes
    )
