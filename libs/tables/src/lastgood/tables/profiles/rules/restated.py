"""The rule for a past whose figures have been changed."""

from collections.abc import Iterator

import numpy as np

from lastgood.api.gate import Picture, Point
from lastgood.chassis.numbers import about
from lastgood.tables.profiles.comparison import Comparison
from lastgood.tables.profiles.rules.evidence import by_period, dated, days, named, percent
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.rules.runs import best_run
from lastgood.tables.profiles.rules.values import amounts_of
from lastgood.tables.profiles.samples import DAY, MIX, Floats, Mask, Sample, is_among

_CHANGED = 0.3
"""Corrections touch fewer of a period's values, and late rows touch none."""
_MOVED = 0.08
_FEWEST = 5


def past_restated(comparison: Comparison) -> Iterator[Oddity]:
    for batch in (
        each for each in comparison.batches if comparison.repeats_past and each.scope in ("past", "all")
    ):
        for name, now, seen in amounts_of(batch):
            if not (now.is_counter and seen[0][0].is_counter and now.distinct >= batch.now.distinct):
                yield from (_of_a_period if comparison.date else _of_a_list)(comparison, name)


def _of_a_period(comparison: Comparison, name: str) -> Iterator[Oddity]:
    (old, new), (had, has), date = comparison.past, comparison.overlap, comparison.date or ""
    counts, changed = _changes(old, new, name, date)
    on = np.searchsorted(had.days, old.times(date) // DAY)
    # A day that lost or gained many rows is another rule's business.
    is_whole = (has.rows >= 0.95 * had.rows) & (has.rows <= 1.25 * had.rows + 1)
    run = best_run(np.bincount(on, counts * (changed - _CHANGED), len(had.days)) * is_whole.astype(float))
    inside = (on >= run.start) & (on < run.stop) & is_whole[on]
    if np.sum(counts & changed & inside) < _FEWEST:
        return
    first, last = had.days[run][0], had.days[run][-1]
    sides = [each.between(date, first * DAY, (last + 1) * DAY - 1e-3) for each in (old, new)]
    if name in had.names and name in has.names:
        before, after = had.sums(name), has.sums(name)
    else:
        before, after = (_sums(each, name, date, had.days) for each in (old, new))
    was, now = (each[run][is_whole[run]].sum(axis=0) for each in (before, after))
    rows = has.rows[run][is_whole[run]].sum() / had.rows[run][is_whole[run]].sum()
    moved = float(np.abs(now / rows - was).max() / was[1]) if rows and was[1] else 0
    if moved > _MOVED and (
        comparison.changed < 0.9 or changed.mean() < 0.9 or _is_no_chance(sides[0], sides[1], name)
    ):
        was, now = before[run].sum(axis=0), after[run].sum(axis=0)
        yield Oddity(
            "past_restated",
            name,
            f"{named(name)} has been changed for a past period.",
            f"The past has been restated: {named(name)} for {days(first, last)} would go from {about(was[0])} to "
            f"{about(now[0])}, with {percent(changed[inside & counts].mean())} of its values changed.",
            by_period(
                f"Total {named(name)} by {named(date)}", had.days, before[:, 0], after[:, 0], (first, last)
            ),
            moved,
            rows=dated(comparison, first, last),
        )


def _of_a_list(comparison: Comparison, name: str) -> Iterator[Oddity]:
    """Its figures may change at every load, as balances do, so it is judged once it is known to stay as it is."""
    usual = [each.changed for each in comparison.loads if each.repeats_past]
    if (
        len(usual) < 2
        or comparison.changed < max(0.1, 3 * max(usual))
        or comparison.gone > comparison.changed / 2
    ):
        return
    old, new = comparison.samples
    left, arrived = old.without(new), new.without(old)
    if (pairs := comparison.same_keys) and not old.halvings:
        differ = ~is_among(pairs[0].looks, new.looks)
        left, arrived = (each.where(differ) for each in pairs)
    elif not _is_no_chance(left, arrived, name):
        return
    was, now = (np.nansum(np.abs(each.numbers(name))) / max(1, len(each)) for each in (left, arrived))
    if len(left) >= 2 * _FEWEST and was and abs(now / was - 1) > _MOVED:
        points = [Point(label="Before", value=was), Point(label="This load", value=now, is_suspect=True)]
        yield Oddity(
            "past_restated",
            name,
            f"{named(name)} has been changed in many rows that usually stay as they are.",
            f"{percent(comparison.changed)} of the rows have changed, against at most {percent(max(usual))} before, "
            f"and their average {named(name)} would go from {about(was)} to {about(now)}.",
            Picture(title=f"Average {named(name)} of the changed rows", unit="number", points=points),
            abs(now / was - 1),
        )


def _changes(old: Sample, new: Sample, name: str, date: str) -> tuple[Mask, Mask]:
    """For each old row: whether it has a value to change, and whether its day no longer has that value."""
    marks = [
        (each.numbers(name) + 0.0).view(np.uint64)
        ^ ((each.times(date) // DAY).astype(np.int64).view(np.uint64) * MIX)
        for each in (old, new)
    ]
    return np.nan_to_num(old.numbers(name)) != 0, ~is_among(*marks)


def _sums(sample: Sample, name: str, date: str, on: np.ndarray) -> Floats:
    """As the sample suggests them, for a column beyond those that are added up exactly."""
    values = np.nan_to_num(sample.numbers(name)) * (sample.copies << sample.halvings)
    places = np.searchsorted(on, sample.times(date) // DAY)
    return np.column_stack([np.bincount(places, each, len(on)) for each in (values, np.abs(values))])


def _is_no_chance(old: Sample, new: Sample, name: str) -> bool:
    """If every row differs, these may just be other rows. Then they wouldn't be far apart, nor all in one proportion."""
    a, b = (np.abs(values[~np.isnan(values)]) for values in (old.numbers(name), new.numbers(name)))
    a, b = a[a > 0], b[b > 0]
    if min(len(a), len(b)) < 2 * _FEWEST:
        return False
    ratios = np.quantile(b, np.arange(1, 10) / 10) / np.quantile(a, np.arange(1, 10) / 10)
    error = np.sqrt(np.log(a).var() / len(a) + np.log(b).var() / len(b))
    return bool(np.ptp(ratios) < 0.02 * ratios.mean() or abs(np.log(a).mean() - np.log(b).mean()) > 5 * error)
