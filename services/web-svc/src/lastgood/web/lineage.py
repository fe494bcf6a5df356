"""Lays out an asset's lineage as a picture: inputs on the left, and what reads them to their right."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

BOX_WIDTH, BOX_HEIGHT = 184, 56
_ACROSS, _DOWN, _MARGIN = 240, 72, 20

_ITS_OWN = {
    "rows_kept_aside": "Rows kept aside",
    "not_checked": "Not checked",
    "load_failed": "Load failed",
    "sheet_missing": "Sheet missing",
    "rebuild_failed": "Rebuild failed",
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
    tallest = max(map(len, columns))
    boxes: dict[str, Box] = {}
    for depth, column in enumerate(columns):
        # Each box goes level with what it reads, which keeps most arrows from crossing.
        level = {
            node["id"]: fmean([boxes[each].y for each in inputs[node["id"]] if each in boxes] or [0])
            for node in column
        }
        top = _MARGIN + min(tallest - len(column), 6) * _DOWN / 2
        for row, node in enumerate(sorted(column, key=lambda node: (level[node["id"]], node["name"] or ""))):
            boxes[node["id"]] = _box(
                node, _MARGIN + depth * _ACROSS, top + row * _DOWN, trust.get(node["id"])
            )
    return Picture(
        list(boxes.values()),
        [_arrow(boxes[edge["inputId"]], boxes[edge["readerId"]]) for edge in graph["edges"]],
        (len(columns) - 1) * _ACROSS + BOX_WIDTH + 2 * _MARGIN,
        (tallest - 1) * _DOWN + BOX_HEIGHT + 2 * _MARGIN,
    )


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


def _arrow(start: Box, end: Box) -> Arrow:
    x1, y1, x2, y2 = start.x + BOX_WIDTH, start.y + BOX_HEIGHT / 2, end.x, end.y + BOX_HEIGHT / 2
    # One that skips a column runs along the gap under its own row, and not through the boxes between.
    gap, turn = y1 + _DOWN / 2, x2 - _ACROSS + BOX_WIDTH
    if turn > x1:
        lead = f"M{x1} {y1}C{x1 + 28} {y1} {x1 + 28} {gap} {x1 + 56} {gap}H{turn}C{x2 - 28} {gap}"
    else:
        lead = f"M{x1} {y1}C{x2 - 28} {y1}"
    return Arrow(f"{lead} {x2 - 28} {y2} {x2 - 6} {y2}H{x2 - 1}m-5-4 5 4-5 4", start.state)
