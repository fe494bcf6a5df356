"""Lays out a reason's picture. Places are shares of its box, so that it fits any width and its text keeps its size.

The scale is linear and starts at zero, so a value a hundred times the usual looks it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lastgood.api.gate import Picture, Point
from lastgood.chassis.numbers import about, short
from lastgood.web.display.charts import Tick, round_steps

_MOST_IN_A_LIST = 14
_TICKS, _TICKS_IF_LONG, _SHORT_LABEL = 5, 3, len("This load")
# So that a value that is dwarfed can still be told from none.
_THINNEST_PERCENT = 1.2


@dataclass(frozen=True)
class Bar:
    start: float
    length: float
    text: str
    short_text: str | None = None
    """For a label that has little room."""


@dataclass(frozen=True)
class Slot:
    label: str
    bar: Bar
    earlier: Bar | None
    is_suspect: bool


@dataclass(frozen=True)
class Drawing:
    title: str
    slots: list[Slot]
    scale: list[Tick]
    is_timeline: bool
    """Loads and periods stand side by side. Categories are listed, since their names need the room."""
    is_paired: bool
    labelled: list[int]
    """The slots of a timeline that are named under it."""
    usual: str
    """The range of the values that aren't in question."""
    suspect: str


def drawing_of(picture: Picture) -> Drawing:
    points, is_share = picture.points, picture.unit == "share"
    sizes = [
        0.0,
        *(size for each in points for size in (each.value, each.earlier) if _is_drawn(size) and size),
    ]
    steps = round_steps(min(sizes), max(sizes))

    def place(value: float) -> float:
        return round((value - steps[0]) / (steps[-1] - steps[0]) * 100, 2)

    def bar(value: float | None) -> Bar:
        if not (value and _is_drawn(value)):
            return Bar(place(0), 0, written(value, is_share))
        length = max(abs(place(value) - place(0)), _THINNEST_PERCENT)
        return Bar(
            round(place(0) - length * (value < 0), 2),
            round(length, 2),
            written(value, is_share),
            short(value) if abs(value) >= 1e6 else None,
        )

    is_paired, labels = any(each.earlier is not None for each in points), _labels(points)
    is_dated = sum(bool(re.search(r"\d", each)) for each in labels) >= len(labels) - 1
    ticks = _TICKS_IF_LONG if any(each[_SHORT_LABEL:] for each in labels) else _TICKS
    return Drawing(
        title=picture.title,
        slots=[
            Slot(label, bar(each.value), bar(each.earlier) if is_paired else None, each.is_suspect)
            for label, each in zip(labels, points, strict=True)
        ],
        scale=[Tick(place(each), written(each, is_share) if is_share else short(each)) for each in steps],
        is_timeline=len(points) > _MOST_IN_A_LIST or (is_dated and len(points) > 4),
        is_paired=is_paired,
        labelled=list(range(len(points) - 1, -1, -max(math.ceil(len(points) / ticks), 1))),
        usual=_range([each for each in points if not each.is_suspect], is_share),
        suspect=_range([each for each in points if each.is_suspect], is_share),
    )


def written(value: float | None, is_share: bool = False) -> str:
    """To a whole number or three digits, since the reason's sentence and the rows have the exact figures."""
    if value is None or not _is_drawn(value):
        return "none"
    return f"{about(value * 100)}%" if is_share else about(value)


def _is_drawn(value: float | None) -> bool:
    return value is not None and abs(value) < 1e300


def _range(points: Sequence[Point], is_share: bool) -> str:
    values = sorted(each.value for each in points if each.value is not None and _is_drawn(each.value))
    ends = [written(each, is_share) for each in (*values[:1], *values[-1:])]
    return " to ".join(dict.fromkeys(ends)) or ("none" if points else "")


def _labels(points: Sequence[Point]) -> list[str]:
    """A date has its year only among those of other years, and its time only among others of its day."""
    times = [_time(each.label) for each in points]
    days = [each.date() for each in times if each]
    year = " %Y" if len({each.year for each in days}) > 1 else ""
    clock = ", %H:%M" if len(set(days)) < len(days) else ""

    def label(given: str, time: datetime | None) -> str:
        if time is None:
            return given or "(empty)"
        if len(given) == len("2026-10"):
            return f"{time:%b %Y}"
        return f"{time.day} {time:%b{year}{clock if ':' in given else ''}}"

    return [label(each.label, time) for each, time in zip(points, times, strict=True)]


def _time(label: str) -> datetime | None:
    if not re.match(r"\d{4}-\d\d", label):
        return None
    try:
        return datetime.fromisoformat(label if label[7:] else f"{label}-01")
    except ValueError:
        return None
