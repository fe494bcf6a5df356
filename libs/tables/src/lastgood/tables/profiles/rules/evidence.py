"""The words, pictures and queries with which the rules show what they found."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lastgood.api.gate import Picture, Point
from lastgood.chassis.numbers import about
from lastgood.reader.columns import quoted
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.periods import time_of
from lastgood.tables.profiles.profile import Load
from lastgood.tables.profiles.samples import Floats
from lastgood.tables.profiles.summaries import Summary

_POINTS = 24
_ROWS = {"all": "rows", "new": "new rows", "past": "earlier rows", "arrived": "new and changed rows"}


def rows_of(batch: Batch) -> str:
    return _ROWS[batch.scope]


def named(column: str) -> str:
    return column[:200]


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or not share else "under 1%"


def day(number: float) -> str:
    return _date(number).isoformat()


def days(first: float, last: float) -> str:
    return day(first) if first == last else f"{day(first)} to {day(last)}"


def usually(values: Sequence[float], loads: int, written: Callable[[float], str] = about) -> str:
    """As in "38 to 45 in the last 8 loads"."""
    values = values[:loads] or values
    low, high = written(min(values)), written(max(values))
    when = f"in the last {loads} loads" if loads > 1 else "in the last load" if loads else "before"
    return f"{low if low == high else f'{low} to {high}'} {when}"


def against(
    batch: Batch, read: Callable[[Summary], float | None], written: Callable[[float], str] = about
) -> str:
    found = [each for each in map(read, batch.usual) if each is not None]
    return usually(found, sum(read(each) is not None for each in batch.usual[: len(batch.loads)]), written)


def by_load(
    title: str,
    unit: Literal["number", "share"],
    earlier: Iterable[tuple[Load, float | None]],
    now: float | None,
) -> Picture:
    points = [Point(label=_label(load), value=value) for load, value in earlier][-_POINTS:]
    return Picture(
        title=title, unit=unit, points=[*points, Point(label="This load", value=now, is_suspect=True)]
    )


def of_batch(
    title: str, unit: Literal["number", "share"], batch: Batch, read: Callable[[Summary], float | None]
) -> Picture:
    picture = by_load(title, unit, zip(batch.loads, map(read, batch.usual), strict=False), read(batch.now))
    before = [] if batch.loads else [Point(label="Before", value=read(batch.usual[0]))]
    return picture.model_copy(update={"points": [*before, *picture.points]})


def by_period(
    title: str, on: NDArray[np.int64], had: Floats, has: Floats, suspect: tuple[float, float]
) -> Picture:
    """By day, month or year, whichever fits, around the suspect days."""
    for unit in "DMY":
        periods = on.astype("datetime64[D]").astype(f"datetime64[{unit}]")
        labels, group = np.unique(periods, return_inverse=True)
        marked = np.unique(group[(on >= suspect[0]) & (on <= suspect[1])])
        if len(marked) <= _POINTS / 2:
            break
    earlier, now = np.bincount(group, had), np.bincount(group, has)
    start = max(0, min(int(np.median(marked)) - _POINTS // 2, len(labels) - _POINTS))
    points = [
        Point(label=str(labels[at]), value=now[at], earlier=earlier[at], is_suspect=at in marked)
        for at in range(start, min(len(labels), start + _POINTS))
    ]
    return Picture(title=title, unit="number", points=points)


def rows_by_period(comparison: Comparison, suspect: tuple[float, float]) -> Picture:
    old, new = comparison.before.totals, comparison.after.totals
    assert old and new and comparison.date
    on = np.union1d(old.days, new.days)
    return by_period(f"Rows by {named(comparison.date)}", on, old.on(on).rows, new.on(on).rows, suspect)


def within(comparison: Comparison, batch: Batch, *conditions: str) -> str:
    """The WHERE of a query for the batch's rows that meet the conditions."""
    if comparison.date and batch.scope in ("new", "past"):
        edge = datetime.fromtimestamp(comparison.edge, UTC).replace(tzinfo=None)
        conditions += (f"{_time(comparison)} {'>' if batch.scope == 'new' else '<='} TIMESTAMP '{edge}'",)
    return f"WHERE {' AND '.join(conditions) or 'true'}"


def dated(comparison: Comparison, first: float, last: float) -> str:
    return f"WHERE {_time(comparison)}::DATE BETWEEN DATE '{day(first)}' AND DATE '{day(last)}'"


def _time(comparison: Comparison) -> str | None:
    return time_of(comparison.after.notes.columns, comparison.date or "", quoted)


def _date(number: float) -> date:
    return date(1970, 1, 1) + timedelta(days=int(number))


def _label(load: Load) -> str:
    return day(load.days[1]) if load.days else f"{load.at:%Y-%m-%d %H:%M}"
