"""Lays out an asset's lineage as a picture: inputs on the left, and what reads them to their right."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

BOX_WIDTH, BOX_HEIGHT = 196, 56
_GAP, _DOWN, _LANE, _MARGIN = 64, 72, 16, 16
_ACROSS = BOX_WIDTH + _GAP

_ITS_OWN = {
    "rows_kept_aside": "Rows kept aside",
    "not_checked": "Not checked",
    "records_rejected": "Records rejected",
    "column_lost": "Column lost",
    "sync_failed": "Sync failed",
    "schedule_off": "Schedule off",
    "no_longer_synced": "Not synced",
    "load_failed": "Load failed",
    "sheet_missing": "Sheet missing",
    "rebuild_failed": "Rebuild failed",
    "sql_changed": "New SQL not built",
    "not_built": "No data yet",
    "withheld": "Withheld",
}


@dataclass(frozen=True)
class Box:
    node: Mapping[str, Any]
    x: float
    y: float
    state: str | None
    """None when it isn't known."""
    trouble: str | None
    """What is wrong with this asset itself, as against what it inherits."""


@dataclass(frozen=True)
class Arrow:
    path: str
    state: str | None


@dataclass(frozen=True)
class Picture:
    boxes: list[Box]
    arrows: list[Arrow]
    width: float
    height: float


def picture_of(graph: Mapping[str, Any], trust: Mapping[str, Any]) -> Picture:
    inputs = defaultdict(list)
    for edge in graph["edges"]:
        inputs[edge["readerId"]].append(edge["inputId"])
    columns = _columns(graph["nodes"], inputs)
    depths = {node["id"]: depth for depth, column in enumerate(columns) for node in column}
    middles, height = _middles(columns, inputs, depths)
    boxes = {
        node["id"]: _box(
            node, _left(depth), middles[depth][node["id"]] - BOX_HEIGHT / 2, trust.get(node["id"])
        )
        for depth, column in enumerate(columns)
        for node in column
    }
    arrows = []
    for reader, read in inputs.items():
        for each in read:
            way = [middles[depth][each] for depth in range(depths[each], depths[reader])]
            if way:
                path = _path(depths[each], [*way, middles[depths[reader]][reader]])
                arrows.append(Arrow(path, boxes[each].state))
    return Picture(list(boxes.values()), arrows, _left(len(columns) - 1) + BOX_WIDTH + _MARGIN, height)


def _middles(
    columns: Sequence[Sequence[Any]], inputs: Mapping[str, Sequence[str]], depths: Mapping[str, int]
) -> tuple[list[dict[str, float]], float]:
    """For each column, the heights of its boxes, and of a lane for each asset whose arrows pass through it."""
    last_read = {
        each: depths[reader] for reader in sorted(inputs, key=depths.__getitem__) for each in inputs[reader]
    }
    slots = [
        {node["id"]: _DOWN for node in sorted(column, key=lambda node: node["name"] or "")}
        | {each: _LANE for each, last in last_read.items() if depths[each] < depth < last}
        for depth, column in enumerate(columns)
    ]
    tallest = max(sum(each.values()) for each in slots)
    middles: list[dict[str, float]] = []
    for column in slots:
        before = middles[-1] if middles else {}
        # Each goes level with what leads to it, which keeps most arrows from crossing.
        level = {
            each: fmean([before[to] for to in inputs.get(each, ()) if to in before] or [0]) for each in column
        }
        level |= {lane: before[lane] for lane in column if lane in before}
        top = _MARGIN + min(tallest - sum(column.values()), 6 * _DOWN) / 2
        middles.append({})
        for each in sorted(column, key=level.__getitem__):
            middles[-1][each] = top + column[each] / 2
            top += column[each]
    return middles, tallest + 2 * _MARGIN


def _left(depth: int) -> int:
    return _MARGIN + depth * _ACROSS


def _columns(nodes: Sequence[Any], inputs: Mapping[str, Sequence[str]]) -> list[list[Any]]:
    """While an edit is on its way to catalog the edges can hold a cycle, so this doesn't rely on there being none."""
    columns, placed, left = [], set[str](), list(nodes)
    while left:
        column = [node for node in left if placed.issuperset(inputs[node["id"]])] or left
        columns.append(column)
        placed.update(node["id"] for node in column)
        left = [node for node in left if node["id"] not in placed]
    return columns


def _box(node: Mapping[str, Any], x: float, y: float, trust: Mapping[str, Any] | None) -> Box:
    causes = [cause for cause in (trust["causes"] if trust else ()) if cause["assetId"] == node["id"]]
    own = next((_ITS_OWN[cause["code"]] for cause in causes if cause["code"] in _ITS_OWN), None)
    return Box(node, x, y, trust["state"] if trust else None, own)


def _path(first_depth: int, heights: Sequence[float]) -> str:
    """From a box's right edge, along its lanes, to an arrowhead at the reader's left edge."""
    steps = [f"M{_left(first_depth) + BOX_WIDTH} {heights[0]}"]
    for depth, (start, end) in enumerate(pairwise(heights), first_depth + 1):
        x = _left(depth)
        steps.append(f"H{x - _GAP}C{x - _GAP / 2} {start} {x - _GAP / 2} {end} {x - 6} {end}H{x - 1}")
    return "".join(steps) + "m-5-4 5 4-5 4"
