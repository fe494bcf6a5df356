"""Which of the assets downstream use a changed column, and how we know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lastgood.chassis.owners import Code
from lastgood.chassis.shapes import Shape
from lastgood.schema.changes import Change

Evidence = Literal["traced", "text_match"]


class Use(Shape):
    asset_id: str
    columns: list[str]
    evidence: Evidence


@dataclass(frozen=True)
class Downstream:
    source_id: str
    inputs: Mapping[str, Sequence[str]]
    codes: Mapping[str, Code]
    columns: Mapping[str, Sequence[str]]


def assess(downstream: Downstream, columns_before: Sequence[str], change: Change) -> list[Use]:
    return [
        Use(
            asset_id=asset_id,
            columns=[name for name in change.broken_columns if name.lower() in code.text.lower()],
            evidence="text_match",
        )
        for asset_id, code in downstream.codes.items()
    ]
