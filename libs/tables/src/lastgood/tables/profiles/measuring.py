"""Works out a table's profile. Where it shares most of its files with the version before, only the others are read."""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from lastgood.tables.profiles.choices import date_columns, key_column, unique_columns
from lastgood.tables.profiles.comparison import Scanned
from lastgood.tables.profiles.periods import time_of
from lastgood.tables.profiles.profile import Memory, Notes, Profile
from lastgood.tables.profiles.samples import Sample, kind_of
from lastgood.tables.profiles.scanning import HASHED_BY, Files
from lastgood.tables.profiles.task import Table
from lastgood.tables.profiles.totals import Totals

T = TypeVar("T")

_NO_EDGE = 1e18


@dataclass(frozen=True)
class Choices:
    """As in a guard: None leaves it open, and an empty one says that there is none."""

    date: str | None
    key: list[str] | None
    enforced_key: Sequence[str]


class Measuring:
    def __init__(
        self, table: Table, choices: Choices, before: Profile | None = None, base: Table | None = None
    ) -> None:
        self._table, self._choices, self._before = table, choices, before
        self._kinds = {each.name: kind_of(each) for each in table.columns}
        kept = _kept(table, base) if before and base else set()
        self._kept, self._whole = sorted(kept), Files(table.columns, table.paths)
        self._added = Files(table.columns, [path for path in table.paths if path not in kept])
        self._removed = Files(
            table.columns, [path for path in base.paths if path not in kept] if base else []
        )

    def run(self) -> Scanned:
        before, past, new, new_sample = self._before, None, None, None
        if before and before.totals and (date := before.notes.date) and self._reads_alike(before, date):
            edge = before.totals.edge()
            past, new = self._totals(date, edge, before.totals)
            sample, new_sample, digest = self._sample((date, edge, self._added.halvings_for(new.rows.sum())))
            totals: Totals | None = past.plus(new)
        else:
            sample, _, digest = self._sample(None)
            date = self._date(sample)
            totals = self._whole.totals(date, _NO_EDGE)[0] if date else None
        key, repeats = self._key(sample)
        notes = Notes(
            hashed_by=HASHED_BY,
            columns=self._table.columns,
            rows=self._table.row_count,
            digest=digest,
            halvings=sample.halvings,
            date=date,
            choices=(self._choices.date, self._choices.key),
            key=key,
            key_repeats=repeats,
            memory=Memory(),
        )
        return Scanned(
            Profile(notes, sample, totals if totals and len(totals.days) else None), past, new, new_sample
        )

    def _reads_alike(self, before: Profile, date: str) -> bool:
        return time_of(before.notes.columns, date, str) == time_of(self._table.columns, date, str)

    def _date(self, sample: Sample) -> str | None:
        """A choice whose column is gone counts for nothing."""
        chosen = self._choices.date
        if chosen == "" or (chosen and self._kinds.get(chosen) == "date"):
            return chosen or None
        found = date_columns(sample)
        return chosen if chosen in found else next(iter(found), None)

    def _totals(self, date: str, edge: float, had: Totals) -> tuple[Totals, Totals]:
        if not self._kept:
            return self._added.totals(date, edge)
        (past, new), (lost_past, lost_new) = _at_once(
            partial(self._added.totals, date, edge), partial(self._removed.totals, date, edge)
        )
        early = had.last <= edge
        return (
            had.on(had.days[early]).plus(past).plus(lost_past, -1),
            had.on(had.days[~early]).plus(new).plus(lost_new, -1),
        )

    def _sample(self, new: tuple[str, float, int] | None) -> tuple[Sample, Sample | None, int]:
        halvings = self._added.halvings_for(self._table.row_count)
        if not (self._kept and self._before):
            return self._added.sample(halvings, new)
        (sample, later, digest), (lost, _, lost_digest) = _at_once(
            partial(self._added.sample, halvings, new), partial(self._removed.sample, halvings)
        )
        whole = self._before.sample.plus(sample).plus(lost, -1)
        return whole, later, (self._before.notes.digest + digest - lost_digest) % (1 << 64)

    def _key(self, sample: Sample) -> tuple[list[str], int]:
        """And how many rows repeat it. A guess is dropped if it has any."""
        before, given, enforced = self._before, self._choices.key, self._present(self._choices.enforced_key)
        known = self._present(before.notes.key) if before and not before.notes.key_repeats else []
        key = self._present(given) if given is not None else enforced or known
        if is_guessed := not key and given is None:
            habits = before.notes.memory.habits if before else {}
            key = key_column(
                sample,
                [each for each in unique_columns(sample) if each not in habits or habits[each].is_unique],
            )
        if not key or key == enforced:
            return key, 0
        repeats = self._added.repeats(key, self._kept) if key == known else self._whole.repeats(key)
        return ([], 0) if is_guessed and repeats else (key, repeats)

    def _present(self, names: Sequence[str]) -> list[str]:
        return list(names) if set(names) <= self._kinds.keys() else []


def _at_once(*scans: Callable[[], T]) -> list[T]:
    """An increment's few files are each read by one core."""
    with ThreadPoolExecutor(len(scans)) as threads:
        return list(threads.map(operator.call, scans))


def _kept(table: Table, base: Table) -> set[Path]:
    """The files that both have, if taking the base's others out is quicker than reading all."""
    kept = set(table.paths) & set(base.paths)
    if (
        not kept
        or table.columns != base.columns
        or any(len(set(each.paths)) < len(each.paths) for each in (table, base))
    ):
        return set()
    removed = Files(base.columns, [path for path in base.paths if path not in kept])
    return (
        kept
        if all(path.exists() for path in removed.paths) and 3 * removed.row_count() < base.row_count
        else set()
    )
