"""Fills a staging table. Each row either lands in it, or comes back with the reason why not. Runs inside a child process."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import polars as pl
import polars.selectors as cs

from lastgood.ingest.destinations.connecting import patiently
from lastgood.ingest.destinations.contract import Check, Destination, Fault, Table
from lastgood.ingest.syncing.reporting import require_equal

CAUSE, MESSAGE = "\x1fcause", "\x1fmessage"
FRAME_ROWS = 100_000

Frames = Callable[[], Iterable[pl.DataFrame]]
"""Gives the same rows, in the same order, each time."""


def load(
    destination: Destination, table: Table, staging: str, frames: Frames, names: Mapping[str, str]
) -> tuple[int, pl.DataFrame | None]:
    """Returns how many rows landed, and the refused ones, under our names and with a CAUSE and a MESSAGE."""

    def attempt() -> tuple[_Sieve, dict[int, Fault]]:
        destination.drop(staging)
        sieve = _Sieve(destination.checks(table), names)
        return sieve, destination.stage(
            table, staging, (each.rename(sieve.names_of(each)) for each in sieve(frames()))
        )

    sieve, faults = patiently(attempt)
    landed = patiently(lambda: destination.count(staging))
    require_equal(sieve.passed - len(faults), landed, "the destination's staging table holds")
    refused = [*sieve.caught, *(_at(_Sieve(sieve.checks, names)(frames()), faults) if faults else ())]
    return landed, pl.concat(refused) if refused else None


class _Sieve:
    def __init__(self, checks: Sequence[Check], names: Mapping[str, str]) -> None:
        self.checks = checks
        self._names = names
        self.passed = 0
        self.caught: list[pl.DataFrame] = []

    def names_of(self, frame: pl.DataFrame) -> dict[str, str]:
        return {name: self._names[name] for name in frame.columns}

    def __call__(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in (piece for each in frames for piece in each.iter_slices(FRAME_ROWS)):
            rows = self._sifted(frame)
            self.passed += rows.height
            if rows.height:
                yield rows

    def _sifted(self, frame: pl.DataFrame) -> pl.DataFrame:
        checks = [*self.checks, *_finer_than_microseconds(frame)]
        frame = frame.with_columns(cs.datetime().dt.cast_time_unit("us"))
        if not checks:
            return frame
        first = pl.coalesce(pl.when(check.failing).then(number) for number, check in enumerate(checks))
        causes = frame.rename(self.names_of(frame)).with_columns(first.alias(CAUSE))[CAUSE]
        if causes.null_count() == frame.height:
            return frame
        faults = [checks[number].fault for number in causes.drop_nulls()]
        self.caught.append(_with_faults(frame.filter(causes.is_not_null()), faults))
        return frame.filter(causes.is_null())


def _finer_than_microseconds(frame: pl.DataFrame) -> Iterator[Check]:
    for name, type_ in frame.schema.items():
        if isinstance(type_, pl.Datetime) and type_.time_unit == "ns":
            message = f"The column {name} has a time finer than a microsecond, which would be cut."
            yield Check(pl.lit(frame[name].to_physical() % 1000 != 0), Fault("over_limit", message))


def _at(frames: Iterable[pl.DataFrame], faults: Mapping[int, Fault]) -> Iterator[pl.DataFrame]:
    positions, start = pl.Series(sorted(faults)), 0
    for frame in frames:
        own = positions.filter(positions.is_between(start, start + frame.height, closed="left"))
        yield _with_faults(frame[own - start], [faults[each] for each in own])
        start += frame.height


def _with_faults(rows: pl.DataFrame, faults: Sequence[Fault]) -> pl.DataFrame:
    return rows.with_columns(
        pl.Series(CAUSE, [each.cause for each in faults], pl.String),
        pl.Series(MESSAGE, [each.message for each in faults], pl.String),
    )
