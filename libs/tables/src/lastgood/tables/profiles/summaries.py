"""What is remembered of a set of rows: a few figures for each column."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from lastgood.tables.profiles.samples import Floats, Sample, looks_of
from lastgood.tables.profiles.sides import Sides, sides_of

_LABELS = 12
_ALL_LABELS = 64
_TINY = 1e-100
"""No size is less, so that any can be divided by any other."""
_RARE = 0.02
_PAIRED_COLUMNS = 16
_QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


class Figures(BaseModel):
    """Of one column. Shares of blanks and labels are of all the rows, and the others of the rows that have a value."""

    blank: float
    distinct: int
    zero: float = 0
    negative: float = 0
    """Among those that aren't zero."""
    sizes: list[float] = []
    """The values' sizes, zeros aside, at 10, 25, 50, 75 and 90%. For text, its lengths."""
    is_whole: bool = False
    is_counter: bool = False
    """Whole numbers that follow each other, as ids do."""
    labels: dict[str, float] = {}
    """The commonest texts, or all if they are few."""
    is_number: bool = False

    @property
    def median(self) -> float:
        return self.sizes[2]

    @property
    def spread(self) -> float:
        """The standard deviation of the sizes' logarithms, as the outer quantiles suggest it."""
        return float(np.log(self.sizes[4] / self.sizes[0]) / 2.56)


class Summary(BaseModel):
    seen: int
    """How many rows the figures come from."""
    repeated: float
    """The share of rows that are copies of another."""
    doubled: float
    """The share of distinct rows that come an even number of times. Here and in `distinct`, running numbers are ignored."""
    distinct: int
    columns: dict[str, Figures]
    above: list[tuple[str, str, float]]
    """For two number columns, the share of rows in which the first is the larger, of those in which they differ."""
    sides: list[Sides] = []


def summary_of(sample: Sample) -> Summary:
    rows = int(sample.copies.sum())
    numbers = {name: sample.numbers(name) for name, kind in sample.kinds.items() if kind == "number"}
    paired = dict(list(numbers.items())[:_PAIRED_COLUMNS])
    columns = {
        name: _of_numbers(numbers[name], sample) if name in numbers else _of_others(name, sample)
        for name in sample.kinds
    }
    copies_alike = _copies_but_for_counters(sample, columns)
    return Summary(
        # Where a row is drawn with all its copies, those say nothing more.
        seen=len(sample) if sample.halvings else rows,
        repeated=1 - len(sample) / rows,
        doubled=float(np.mean(copies_alike % 2 == 0)),
        distinct=len(copies_alike),
        columns=columns,
        above=[
            (first, second, float(np.sum(a > b) / differing))
            for (first, a), (second, b) in combinations(paired.items(), 2)
            if (differing := np.sum(a > b) + np.sum(a < b)) >= len(sample) / 4
        ],
        sides=sides_of(sample, paired),
    )


def _copies_but_for_counters(sample: Sample, columns: dict[str, Figures]) -> NDArray[np.int64]:
    """An export that numbers its rows gives each copy a number of its own."""
    names = [name for name, each in columns.items() if not (each.is_counter and each.distinct == sample.rows)]
    if sample.halvings or not 1 < len(names) < len(columns):
        return sample.copies
    return np.unique(looks_of([sample], names), return_counts=True)[1]


def _of_numbers(values: Floats, sample: Sample) -> Figures:
    copies, filled = sample.copies, ~np.isnan(values)
    rows, zeros, distinct = copies[filled].sum(), copies[values == 0].sum(), np.unique(values[filled])
    is_whole = bool((distinct == np.round(distinct)).all())
    return Figures(
        is_number=True,
        blank=1 - rows / copies.sum(),
        distinct=len(distinct),
        zero=zeros / max(rows, 1),
        negative=copies[values < 0].sum() / max(rows - zeros, 1),
        sizes=_quantiles(np.abs(values[filled & (values != 0)])),
        is_whole=is_whole,
        is_counter=is_whole
        and len(distinct) > max(2, len(sample) / 10)
        and bool(np.median(np.diff(distinct)) <= 1 << sample.halvings),
    )


def _of_others(name: str, sample: Sample) -> Figures:
    labels, counts = sample.labels(name)
    shares = counts / sample.copies.sum()
    if sample.kinds[name] == "date":
        return Figures(blank=max(0, 1 - shares.sum()), distinct=len(labels))
    common: Iterable[int] = [
        at for at in np.argsort(-shares)[:_LABELS] if shares[at] >= _RARE and counts[at] > 1
    ]
    common = range(len(labels)) if len(labels) <= _ALL_LABELS else common
    lengths = (
        np.diff(np.frombuffer(labels.buffers()[1], np.int32, len(labels) + 1)) if len(labels) else counts
    )
    return Figures(
        blank=max(0, 1 - shares.sum()),
        distinct=len(labels),
        sizes=_quantiles(lengths.astype(np.float64)),
        labels={labels[at].as_py(): shares[at] for at in common},
    )


def _quantiles(values: Floats) -> list[float]:
    if not len(values):
        return []
    found: list[float] = np.sort(values)[(_QUANTILES * len(values)).astype(int)].clip(_TINY).tolist()
    return found
