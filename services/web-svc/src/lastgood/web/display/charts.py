"""Turns a table into the geometry of a chart. Floats place the marks; every number that is written stays exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from lastgood.api.gate import BuiltVersion, PastVersion
from lastgood.api.projects import Step
from lastgood.api.views import PastBuild, Rows
from lastgood.chassis.numbers import plain, short
from lastgood.chassis.words import counted
from lastgood.reader.columns import Column

WIDTH, HEIGHT = 540, 230
LEFT, RIGHT, TOP, BOTTOM = 52, 528, 12, 204
MOST_SERIES = 6
MOST_BARS = 12

# Just under two months of a year's axis, so that its labels are evenly spaced though February is short.
_LABEL_WIDTH = 74

Cell = Any
"""A value as JSON has it, so a decimal or a time is a string."""

_NUMBERS = ("integer", "decimal", "float")
_TIMES = ("date", "timestamp")


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    label: str
    value: Cell


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Series:
    name: str
    marks: list[Mark]


@dataclass(frozen=True)
class LineChart:
    series: list[Series]
    across: list[Tick]
    up: list[Tick]
    left_out: list[str]
    """A sentence for each thing that the table has and the chart doesn't."""
    kind: Literal["line"] = "line"


@dataclass(frozen=True)
class Bar:
    label: str
    value: Cell
    start_percent: float
    width_percent: float


@dataclass(frozen=True)
class BarChart:
    measures: dict[str, list[Bar]]
    """Each on a scale of its own."""
    left_out: list[str]
    kind: Literal["bar"] = "bar"


def chart_of(table: Rows | Step, wanted: str | None = None) -> LineChart | BarChart | None:
    """The number columns after the first are drawn, and all the others name each row. None means a table.

    Rows that share a name are never added up, since we can't know that their sum means anything.
    """
    columns, rows = table.columns, table.rows
    numbers = [index for index, column in enumerate(columns) if index and column.type in _NUMBERS]
    if wanted == "table" or not numbers or not rows:
        return None
    names = sorted(set(range(len(columns))).difference(numbers))
    in_time = columns[0].type in _TIMES
    if wanted == "line" or (wanted is None and in_time):
        chart = _lines(_series(columns, rows, names[1:], numbers), in_time)
        if chart and table.truncated:
            chart.left_out.insert(
                0, f"It draws only the first {counted(len(rows), 'row')}, and there are more."
            )
        return chart
    if wanted == "bar" or (columns[0].type == "text" and len(columns) == 2 and _distinct(rows)):
        shown, drawn = rows[:MOST_BARS], numbers[:MOST_SERIES]
        labelled = [(_name(row, names), row) for row in shown]
        left_out = []
        if rows[MOST_BARS:] or table.truncated:
            left_out.append(
                f"The first {len(shown)} of {'more than ' * table.truncated}{counted(len(rows), 'row')}."
            )
        if others := [columns[at].name for at in numbers[MOST_SERIES:]]:
            left_out.append(f"It leaves out {', '.join(others)}.")
        measures = {columns[at].name: _bars([(label, row[at]) for label, row in labelled]) for at in drawn}
        return BarChart(measures, left_out)
    return None


def trend_of(history: Sequence[PastBuild | BuiltVersion]) -> LineChart | None:
    """A KPI's builds, given newest first."""
    points = [(f"v{each.version}", each.value) for each in reversed(history) if each.value_type in _NUMBERS]
    return _lines({"Value": points}, in_time=False) if len(points) > 1 else None


def row_counts_of(versions: Sequence[PastVersion]) -> LineChart | None:
    """A table's versions, given newest first."""
    points = [(f"v{each.version}", each.row_count) for each in reversed(versions)]
    return _lines({"Rows": points}, in_time=False) if len(points) > 1 else None


def _series(
    columns: Sequence[Column],
    rows: Sequence[Sequence[Cell]],
    categories: Sequence[int],
    numbers: Sequence[int],
) -> dict[str, list[tuple[Cell, Cell]]]:
    """A line for each number column, and within it for each category: (month, region, total) gives one a region."""
    series: dict[str, list[tuple[Cell, Cell]]] = {}
    for at in numbers:
        measure = [columns[at].name] if numbers[1:] or not categories else []
        for row in rows:
            title = ": ".join([*measure, *([_name(row, categories)] if categories else [])])
            series.setdefault(title, []).append((row[0], row[at]))
    return series


def _name(row: Sequence[Cell], columns: Sequence[int]) -> str:
    return ", ".join(_label(row[at]) for at in columns)


def _lines(series: dict[str, list[tuple[Cell, Cell]]], in_time: bool) -> LineChart | None:
    names = list(dict.fromkeys(name for points in series.values() for name, _ in points))
    places = {name: _seconds(name) if in_time else float(index) for index, name in enumerate(names)}
    drawn = {
        title: sorted(
            (place, size, _label(name), value)
            for name, value in points
            if (place := places[name]) is not None and (size := _size(value)) is not None
        )
        for title, points in series.items()
        if _distinct(points)
    }
    every = sorted(point for points in drawn.values() for point in points)
    if not every or len(drawn) < len(series) or len(series) > MOST_SERIES:
        return None
    steps = round_steps(min(0.0, *(point[1] for point in every)), max(0.0, *(point[1] for point in every)))

    def x(place: float) -> float:
        return _between(place, every[0][0], every[-1][0], LEFT + 22, RIGHT - 22)

    def y(size: float) -> float:
        return _between(size, steps[0], steps[-1], BOTTOM, TOP)

    across = _across({x(place): label for place, _, label, _ in every}, in_time)
    unplaced = sum(value is not None for points in series.values() for _, value in points) - len(every)
    return LineChart(
        [
            Series(title, [Mark(x(place), y(size), label, value) for place, size, label, value in points])
            for title, points in drawn.items()
        ],
        across,
        [Tick(y(step), short(step)) for step in steps],
        [f"It leaves out {counted(unplaced, 'value')} with no place on its axes."] if unplaced else [],
    )


def _across(labels: dict[float, str], in_time: bool) -> list[Tick]:
    """Times that fall on one day are told apart by the clock."""
    ticks: list[Tick] = []
    for at, label in labels.items():
        if not ticks or at - ticks[-1].at >= _LABEL_WIDTH:
            ticks.append(Tick(at, label))
    if in_time and len({tick.label[:10] for tick in ticks}) < len(ticks):
        return [Tick(tick.at, f"{tick.label[5:10]} {tick.label[11:16] or '00:00'}") for tick in ticks]
    return [Tick(tick.at, tick.label[:10]) for tick in ticks]


def _bars(rows: Sequence[tuple[str, Cell]]) -> list[Bar]:
    shown = [(label, value, _size(value) or 0.0) for label, value in rows]
    low, high = min(0.0, *(size for *_, size in shown)), max(0.0, *(size for *_, size in shown))
    span = high - low or 1.0
    return [
        Bar(label, value, round((min(size, 0) - low) / span * 100, 2), round(abs(size) / span * 100, 2))
        for label, value, size in shown
    ]


def round_steps(low: float, high: float) -> list[float]:
    rough = max(high - low, 1e-12) / 4 if high > low else 0.25
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 2.5, 5, 10) if power * each >= rough)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _between(value: float, low: float, high: float, start: float, end: float) -> float:
    return round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1)


def _size(value: Cell) -> float | None:
    """None for what can't be placed on an axis."""
    size = math.nan if value is None else float(Decimal(str(value)))
    return size if abs(size) < 1e300 else None


def _seconds(text: str | None) -> float | None:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _label(value: Cell) -> str:
    return "(empty)" if value is None else plain(value).removesuffix("T00:00:00")


def _distinct(rows: Sequence[Cell]) -> bool:
    return len({row[0] for row in rows}) == len(rows)
