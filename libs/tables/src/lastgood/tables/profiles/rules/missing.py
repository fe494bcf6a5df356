"""Rules about rows that should be there and aren't."""

from collections.abc import Iterator
from statistics import median

import numpy as np
import pyarrow.compute as pc

from lastgood.api.gate import Picture
from lastgood.chassis.words import counted
from lastgood.reader.columns import quoted
from lastgood.tables.profiles.choices import unique_columns
from lastgood.tables.profiles.comparison import Comparison
from lastgood.tables.profiles.profile import Load
from lastgood.tables.profiles.rules.evidence import (
    by_load,
    dated,
    day,
    days,
    named,
    percent,
    rows_by_period,
    usually,
)
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.rules.runs import best_run
from lastgood.tables.profiles.samples import DAY, is_among

_FEWEST = 5
_FEWEST_TO_COUNT = 20


def old_file(comparison: Comparison) -> Iterator[Oddity]:
    old, new = comparison.before.totals, comparison.after.totals
    if comparison.date and old and new and (end := new.edge()) < comparison.edge:
        first, last = end // DAY, comparison.edge // DAY
        lost = old.rows[(old.last > new.last[-1]) & (old.last <= comparison.edge)].sum()
        # The last rows of a table can be cancelled. A whole day's, or those of several days, are not.
        is_behind = (
            lost >= 3 if comparison.repeats_past else first < old.day_at(0.5) and new.span()[0] < old.days[0]
        )
        if is_behind:
            start = "This looks like an old file, or one that was cut short"
            yield Oddity(
                "old_file",
                None,
                f"{start}: its rows end earlier than the table's do.",
                f"{start}: its latest {named(comparison.date)} is {day(first)}, and the table already goes to {day(last)}.",
                rows_by_period(comparison, (min(first + 1, last), last)),
                last - first + 1,
                rows=dated(comparison, min(first + 1, last), last),
                side="before",
            )


def sent_before(comparison: Comparison) -> Iterator[Oddity]:
    if comparison.after.notes.rows >= _FEWEST_TO_COUNT:
        # Going back by one load is how a person takes a mistake back.
        older = comparison.loads[: -2 if comparison.before.notes.rows else -1]
        for load in (each for each in older if each.digest == comparison.after.notes.digest):
            start = "This looks like an old file: it has exactly the rows of"
            yield Oddity(
                "old_file",
                None,
                f"{start} an earlier load.",
                f"{start} the load of {load.at:%Y-%m-%d %H:%M} UTC.",
                _rows_by_load(comparison),
            )


def latest_keys_missing(comparison: Comparison) -> Iterator[Oddity]:
    """With no date, a running id says how far the table goes."""
    (old, new), key = comparison.samples, comparison.before.notes.key
    if (
        comparison.date
        or not (comparison.repeats_past and comparison.same_keys)
        or old.kinds[key[0]] != "number"
    ):
        return
    had, has = (np.fmax.reduce(each.numbers(key[0])) for each in (old, new))
    later = old.where(old.numbers(key[0]) > has)
    # Where each file numbers its rows anew, the last ones are still there, under lower numbers.
    if len(later) >= max(2 * _FEWEST, 0.05 * len(old)) and is_among(later.looks, new.looks).mean() < 0.1:
        start = "This looks cut short, or like an old file"
        yield Oddity(
            "cut_short",
            None,
            f"{start}: its {named(key[0])} ends lower than the table's does.",
            f"{start}: its {named(key[0])} ends near {has:,.0f}, and the table already goes to {had:,.0f}.",
            _rows_by_load(comparison),
            later.rows,
            detail="key",
            rows=f"WHERE {quoted(key[0])} > {has}",
            side="before",
        )


def period_missing(comparison: Comparison) -> Iterator[Oddity]:
    if not (comparison.date and comparison.repeats_past):
        return
    old, new = comparison.overlap
    had, has = old.rows * comparison.settled, new.rows * comparison.settled
    run = best_run(had - 2 * has)
    lost, filled_days = (had - has)[run].sum(), np.count_nonzero(had[run])
    # Old rows that stay while those around them slide out of a window don't make a hole after them.
    is_inside = new.rows[: run.start].sum() >= 0.1 * lost
    is_a_period = lost >= 0.4 * np.median(old.rows) * filled_days and has[run].sum() <= 0.2 * had[run].sum()
    if lost >= _FEWEST and is_inside and is_a_period:
        first, last = old.days[run][0], old.days[run][-1]
        left = f"only {has[run].sum():,.0f}" if has[run].any() else "none"
        yield Oddity(
            "period_missing",
            None,
            "A period that the table has rows for is missing.",
            f"A period is missing: the table has {counted(int(had[run].sum()), 'row')} dated {days(first, last)}, "
            f"and this has {left}.",
            rows_by_period(comparison, (first, last)),
            lost,
            rows=dated(comparison, first, last),
            side="before",
        )


def cut_short(comparison: Comparison) -> Iterator[Oddity]:
    """Of the rows that a load brings, with or without the past. A weekend is compared with weekends."""
    rows, span, usual = comparison.brought_rows, comparison.brought_days, _loads_like(comparison)
    if not usual:
        return
    least = 3.3
    if span and span[0] == span[1]:
        alike = [each for each in usual if each.days and _is_weekend(each.days[1]) == _is_weekend(span[0])]
        usual, least = alike or usual, 12 if _is_weekend(span[0]) and not alike else least
    counts, lengths = (
        [each.new_rows for each in usual],
        [each.days[1] - each.days[0] + 1 for each in usual if each.days],
    )
    length = span[1] - span[0] + 1 if span else 0
    ends_early = bool(length and lengths) and median(lengths) >= 5 and length <= 0.45 * median(lengths)
    is_short = rows * least < min(counts) or (
        ends_early and rows < 0.7 * median(counts) and length < min(lengths)
    )
    is_short |= len(counts) >= 4 and rows * 1.8 < min(counts) and rows * least < median(counts)
    if least < 12 and rows < 0.7 * min(counts) and not is_short:
        is_fixed = len(counts) >= 4 and max(counts) <= 1.05 * min(counts)
        is_short = is_fixed or (rows < 0.6 * min(counts) and _is_a_roll(comparison))
    if is_short and median(counts) >= _FEWEST_TO_COUNT:
        noun = "new row" if comparison.repeats_past else "row"
        covers = f", and covers only {counted(length, 'day')}" if ends_early else ""
        yield Oddity(
            "cut_short",
            None,
            "This looks cut short: it has far fewer rows than usual.",
            f"This looks cut short: it has {counted(rows, noun)}, against {usually(counts, len(counts))}{covers}.",
            by_load(f"{noun.capitalize()}s in each load", "number", zip(usual, counts, strict=True), rows),
            median(counts) / rows,
        )


def _loads_like(comparison: Comparison) -> list[Load]:
    """Those whose number of rows says how many this one should bring."""
    if not comparison.repeats_past:
        is_another_rules = comparison.usually_repeats and comparison.before.notes.rows
        return [] if is_another_rules else [each for each in comparison.loads if not each.repeats_past]
    # A load that comes early brings less, so it must move on as far as the others did, and they must be steady.
    loads = [each for each in comparison.loads if each.repeats_past and each.days]
    ends, counts = [each.days[1] for each in loads if each.days], [each.new_rows for each in loads]
    if len(loads) < 4 or max(counts) > 2 * min(counts) or not comparison.brought_days:
        return []
    old, new = comparison.before.totals, comparison.after.totals
    slid = new.days[0] - old.days[0] if old and new else 0
    return loads if max(slid, comparison.brought_days[1] - ends[-1]) >= 0.8 * np.median(np.diff(ends)) else []


def _is_a_roll(comparison: Comparison) -> bool:
    """Whether it lists the things that the version before did, each once, as a file of balances or prices does."""
    old, new = comparison.before.sample, comparison.after.sample
    names = [each for each in unique_columns(old)[:3] if new.kinds.get(each) == old.kinds[each]]
    return not old.halvings and any(
        pc.mean(pc.is_in(new.cells(name), old.cells(name))).as_py() >= 0.9
        for name in names
        if not old.is_row_number(name)
    )


def rows_missing(comparison: Comparison) -> Iterator[Oddity]:
    """For a file that repeats the past, or whose table's files always have."""
    before, after = comparison.before.notes, comparison.after.notes
    usual = [each.gone for each in comparison.loads if each.repeats_past]
    least = (0.1 if comparison.date else 0.2) / (2 if len(usual) >= 3 else 1)
    least = max(least / (2 if len(usual) >= 3 and before.key else 1), 2 * max(usual, default=0))
    # With no dates, only its history tells a window that slides from a list that loses rows.
    is_known = comparison.date or usual or after.rows < (1 - least) * before.rows
    if is_known and comparison.gone > least and comparison.gone * comparison.past[0].rows >= 2 * _FEWEST:
        start = f"{percent(comparison.gone)} of the table's {'earlier ' if comparison.date else ''}rows are missing"
        yield Oddity(
            "rows_missing",
            None,
            "Many of the table's rows are missing, where it usually keeps them.",
            f"{start}, against {usually(usual, len(usual), percent)}." if usual else f"{start}.",
            rows_by_period(comparison, comparison.overlap[0].days[[0, -1]].tolist())
            if comparison.date
            else _rows_by_load(comparison),
            comparison.gone,
        )
    yield from _start_missing(comparison)


def _start_missing(comparison: Comparison) -> Iterator[Oddity]:
    """A window drops about as much as it gains, or a month at a time. A month or a year to date starts again."""
    old, new = comparison.before.totals, comparison.after.totals
    if not (comparison.date and old and new and (comparison.repeats_past or comparison.usually_repeats)):
        return
    start, gained = new.day_at(0.02), max(0, new.edge() - comparison.edge) // DAY
    slid = old.day_at(0.02) + 2 * gained + 31 if comparison.repeats_past else old.days[0] - 1
    lost = old.rows[(old.days > slid) & (old.days < start)].sum()
    years, months = ([_calendar(each, unit) for each in (*old.span(), start)] for unit in "YM")
    starts_again = (
        any(first == last < now for first, last, now in (years, months)) and not comparison.repeats_past
    )
    if lost >= max(0.2 * old.rows.sum(), 2 * _FEWEST) and not starts_again:
        first, last = old.days[0], old.days[old.days < start][-1]
        yield Oddity(
            "rows_missing",
            None,
            "The table's earlier rows are missing, where its loads usually repeat them.",
            f"The earlier rows are missing: this starts at {day(start)}, and the table has "
            f"{counted(int(old.rows[old.days < start].sum()), 'row')} dated {days(first, last)}.",
            rows_by_period(comparison, (first, last)),
            detail="start",
            rows=dated(comparison, first, last),
            side="before",
        )


def dates_emptied(comparison: Comparison) -> Iterator[Oddity]:
    """A row with no date is neither new nor past, so no other rule meets it."""
    old, new, name = comparison.before, comparison.after, comparison.date
    if not (name and old.totals and new.totals and comparison.repeats_past):
        return
    had, has = old.notes.rows - old.totals.rows.sum(), new.notes.rows - new.totals.rows.sum()
    share = (has - had) / max(1, has - had + comparison.brought.rows)
    if has - had >= 2 * _FEWEST + had and share > 0.25 + had / old.notes.rows:
        yield Oddity(
            "values_emptied",
            name,
            f"{named(name)} is empty in far more rows than usual.",
            f"{named(name)} is empty in {counted(int(has), 'row')}, against {had:,.0f} before.",
            by_load(f"Rows whose {named(name)} is empty", "number", [(comparison.loads[-1], had)], has),
            share,
            rows=f"WHERE {quoted(name)} IS NULL",
        )


def _rows_by_load(comparison: Comparison) -> Picture:
    earlier: list[tuple[Load, float]] = [(each, each.table_rows) for each in comparison.loads]
    return by_load("Rows in each load", "number", earlier, comparison.after.notes.rows)


def _is_weekend(number: int) -> bool:
    return not np.is_busday(np.datetime64(number, "D"))


def _calendar(number: int, unit: str) -> int:
    return int(np.datetime64(number, "D").astype(f"datetime64[{unit}]").astype(int))
