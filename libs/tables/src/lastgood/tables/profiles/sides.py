"""Which side of a ledger each account is on. Where amounts net to zero, nothing else shows that their signs flipped."""

from collections.abc import Iterator
from itertools import combinations, islice
from zlib import crc32

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel

from lastgood.reader.columns import ColumnType
from lastgood.tables.profiles.samples import Floats, Sample

_AMOUNTS = 3
_GROUPINGS = 8
_LABELS = 32
_MOST_LABELS = 1000


class Sides(BaseModel):
    amounts: list[str]
    """One column with both signs, or two of which each row fills one, as with debit and credit."""
    by: str
    rows: dict[str, int]
    """Of common labels that keep to one side. It is negative for the second side."""


def sides_of(sample: Sample, numbers: dict[str, Floats]) -> list[Sides]:
    groupings = [each.name for each in sample.columns if each.type in (ColumnType.TEXT, ColumnType.INTEGER)]
    return [
        Sides(amounts=amounts, by=by, rows=rows)
        for amounts, signs in islice(_two_sided(numbers), _AMOUNTS)
        for by in groupings[:_GROUPINGS]
        if by not in amounts and (rows := _one_sided(sample, by, signs))
        if min(rows.values()) < 0 < max(rows.values())
    ]


def _two_sided(numbers: dict[str, Floats]) -> Iterator[tuple[list[str], Floats]]:
    signs = {name: np.sign(np.nan_to_num(values)) for name, values in numbers.items()}
    for name, each in signs.items():
        if min(np.mean(each > 0), np.mean(each < 0)) > 0.05:
            yield [name], each
    partly = {name: np.abs(each) for name, each in signs.items() if 0.05 < np.mean(each != 0) < 0.95}
    for (first, a), (second, b) in combinations(partly.items(), 2):
        if np.mean(a != b) > 0.9:
            yield [first, second], a - b


def _one_sided(sample: Sample, by: str, signs: Floats) -> dict[str, int]:
    labels, _ = sample.labels(by)
    if len(labels) > _MOST_LABELS:
        return {}
    codes = pc.index_in(sample.cells(by), labels).fill_null(len(labels)).to_numpy()
    net, rows = (np.bincount(codes, each, len(labels) + 1) for each in (signs, np.abs(signs)))
    found = {
        str(label): int(net[at])
        for at, label in enumerate(labels.to_pylist())
        if abs(net[at]) > 0.8 * rows[at]
    }
    # Among labels that are as common as each other, every load chooses the same ones.
    common = sorted(found, key=lambda each: (-abs(found[each]), crc32(each.encode())))
    return {each: found[each] for each in common[:_LABELS]}
