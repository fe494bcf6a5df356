"""Splits a candidate into the past that it repeats and the rows that are new, which is what the rules ask about."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from lastgood.tables.profiles.aligning import aligned
from lastgood.tables.profiles.choices import date_columns
from lastgood.tables.profiles.profile import Load, Profile
from lastgood.tables.profiles.samples import DAY, Sample, is_among, looks_of
from lastgood.tables.profiles.summaries import Summary, summary_of
from lastgood.tables.profiles.totals import Totals

Scope = Literal["all", "new", "past", "arrived"]
"""`new` rows are dated after the version before. Any others that it lacked have `arrived`."""


@dataclass(frozen=True)
class Scanned:
    profile: Profile
    past: Totals | None = None
    """Of its rows up to the edge of the version before, if the two have the same date column."""
    new: Totals | None = None
    new_sample: Sample | None = None


@dataclass(frozen=True)
class Batch:
    """Some of a candidate's rows, beside others that they should be like."""

    scope: Scope
    now: Summary
    usual: list[Summary]
    loads: list[Load] = field(default_factory=list)
    """Those that the first of `usual` are from. If there are none, it is from the version before."""


@dataclass(frozen=True)
class Comparison:
    before: Profile
    scanned: Scanned

    @property
    def after(self) -> Profile:
        return self.scanned.profile

    @property
    def loads(self) -> list[Load]:
        return self.before.notes.memory.loads

    @cached_property
    def date(self) -> str | None:
        """The column that orders both."""
        is_shared = self.before.totals and self.after.totals and self.scanned.past
        return self.after.notes.date if is_shared else None

    def better_date(self) -> str | None:
        """A column that tells new rows from old ones better than the one in use, or "" if no column can."""
        (old, new), used = self.samples, self.after.notes.date
        if used is None or old.kinds.get(used) != new.kinds[used]:
            return None
        others = [
            each for each in date_columns(new) if each != used and old.kinds.get(each) == new.kinds[each]
        ]
        if self._moves(used):
            return next((each for each in others if not self._moves(each)), "")
        # One that stamps the whole file fits any load.
        if not (others := [each for each in others if len(new.labels(each)[0]) > 1]):
            return None
        left, arrived = old.without(new), new.without(old)
        if len(arrived) > 0.7 * len(new):
            return None

        def misplaced(name: str) -> int:
            """Rows that came although they aren't the latest, or went although they aren't the earliest."""
            last, first = np.fmax.reduce(old.times(name)), np.fmin.reduce(new.times(name))
            return int(np.sum(~(arrived.times(name) > last)) + np.sum(~(left.times(name) < first)))

        best = min(others, key=misplaced)
        return best if misplaced(best) + 5 < 0.7 * misplaced(used) else None

    def _moves(self, name: str) -> bool:
        """Whether rows keep their key and get a later date, so that it says nothing of when they came."""
        if self.same_keys is None:
            return False
        old, new = (each.times(name) for each in self.same_keys)
        # A row that has changed is drawn anew, and so is in both samples less often.
        moved = int(np.sum(new > old)) << self.same_keys[0].halvings
        return bool(
            0.03 * len(old) < moved < 0.9 * len(old)
            and np.sum(new > old) >= 3 > np.sum(new < old)
            and self._are_the_same_things(*(each.where(new > old) for each in self.same_keys))
        )

    def _are_the_same_things(self, old: Sample, new: Sample) -> bool:
        """Where each file numbers its rows anew, a number goes to another row, which has nothing in common with it."""
        [key] = self.before.notes.key
        return not self.before.sample.is_row_number(key) or any(
            np.mean(np.equal(*np.split(looks_of([old, new], [name]), 2))) > 0.8
            for name, kind in old.kinds.items()
            if name != key
            and kind == new.kinds.get(name)
            and old.labels(name)[1].max(initial=0) <= len(old) / 2
            if not old.cells(name).null_count
        )

    @cached_property
    def same_keys(self) -> tuple[Sample, Sample] | None:
        """The sampled rows that have the same key in both versions, in the same order."""
        (old, new), key = self.samples, self.before.notes.key
        if len(key) != 1 or old.kinds[key[0]] != new.kinds.get(key[0]):
            return None
        places = pc.index_in(old.cells(key[0]), new.cells(key[0]), skip_nulls=True)
        found = Sample(new.table.take(places.drop_null()), new.columns, new.halvings)
        return old.where(places.is_valid().to_numpy()), found

    @cached_property
    def samples(self) -> tuple[Sample, Sample]:
        old, new = aligned(self.before.sample, self.after.sample)
        return old.thinned(new.halvings), new.thinned(old.halvings)

    @cached_property
    def edge(self) -> float:
        assert self.before.totals
        return self.before.totals.edge()

    @cached_property
    def overlap(self) -> tuple[Totals, Totals]:
        """Each version's totals, on the days from the candidate's start to the edge of the one before."""
        old, new = self.before.totals, self.scanned.past
        assert old and new and self.after.totals
        days = np.union1d(old.days, new.days)
        days = days[(days >= self.after.totals.days[0]) & (days <= self.edge // DAY)]
        return old.on(days), new.on(days)

    @cached_property
    def past(self) -> tuple[Sample, Sample]:
        """Each version's sample of the days that both cover."""
        if self.date is None:
            return self.samples
        assert self.after.totals
        start, end = self.after.totals.days[0] * DAY, min(self.edge, self.after.totals.last[-1])
        old, new = (each.between(self.date, start, end) for each in self.samples)
        return old, new

    @cached_property
    def repeats_past(self) -> bool:
        """Whether it brings rows that the table had: the very same, the same keys, or as many on each day."""
        old, new = self.past
        if not (len(old) and len(new)):
            return False
        if np.sum(is_among(new.looks, old.looks)) >= 0.3 * min(len(old), len(new)):
            return True
        if self.date is None:
            return False
        had, has = (each.rows for each in self.overlap)
        alike = (has >= had) & (has <= 1.1 * had + (had > 5)) | self.usually_repeats
        return bool(has[alike].sum() >= 0.75 * has.sum() and has.sum() >= 0.1 * self.after.notes.rows)

    @property
    def usually_repeats(self) -> bool:
        """Whether the latest loads did. One that only corrected the one before doesn't count."""
        latest = [each.repeats_past for each in self.loads[1:] if each.new][-2:]
        return bool(latest) and all(latest)

    @cached_property
    def brought(self) -> Sample:
        """The rows that are this load's own."""
        if not self.repeats_past:
            return self.after.sample
        if self.date and self.scanned.new_sample is not None:
            return self.scanned.new_sample
        return self.samples[1].without(self.samples[0])

    @cached_property
    def backdated(self) -> Summary | None:
        """Rows that were added on days that the table had, if they are a good part of what this load brings."""
        old, new = self.past
        found, gained = new.without(old), new.rows - old.rows
        return (
            summary_of(found) if len(found) and gained >= max(found.rows / 2, self.brought.rows / 4) else None
        )

    @cached_property
    def gone(self) -> float:
        """The share of the past that it should repeat, and lacks."""
        if not self.repeats_past:
            return 0
        if self.date:
            had, has = (each.rows[self.settled] for each in self.overlap)
            return float(np.maximum(had - has, 0).sum() / max(had.sum(), 1))
        if self.same_keys and not self.samples[0].halvings:
            return 1 - len(self.same_keys[0]) / len(self.samples[0])
        return max(0, 1 - self.after.notes.rows / self.before.notes.rows)

    @cached_property
    def settled(self) -> np.ndarray:
        """Which days of the overlap are clear of a window's start, which may be ragged, and of the candidate's end."""
        assert self.before.totals and self.after.totals
        days, old, new = self.overlap[0].days, self.before.totals, self.after.totals
        start = new.day_at(0.02) + 1 if new.day_at(0.02) > old.day_at(0.02) else days[0]
        return np.asarray((days >= start) & (days <= new.days[-1]))

    @cached_property
    def changed(self) -> float:
        old, new = self.past
        return 1 - float(np.mean(is_among(old.looks, new.looks))) if self.repeats_past else 0

    @cached_property
    def whole(self) -> Summary:
        return summary_of(self.after.sample)

    @cached_property
    def own(self) -> Summary | None:
        """Of the rows that it brought."""
        if not self.repeats_past:
            return self.whole
        return summary_of(self.brought) if len(self.brought) else None

    @cached_property
    def batches(self) -> list[Batch]:
        loads = [each for each in self.loads if each.new]
        usual = [each.new for each in loads if each.new]
        if not self.repeats_past:
            was_whole = loads and loads[-1] is self.loads[-1] and not loads[-1].repeats_past
            before = [] if was_whole or not len(self.before.sample) else [summary_of(self.before.sample)]
            return [Batch("all", self.whole, usual + before, loads)] if usual or before else []
        old, new = self.past
        batches = [Batch("past" if self.date else "all", summary_of(new), [summary_of(old)])] * bool(
            self.changed or old.rows != new.rows
        )
        if self.own and self.date:
            batches.insert(0, Batch("new", self.own, [*usual, *self._newest_before()], loads))
        if arrived := self.backdated if self.date else self.own:
            batches.append(Batch("arrived", arrived, usual or [summary_of(old)], loads))
        return batches

    @property
    def brought_rows(self) -> int:
        if self.repeats_past and self.date and self.scanned.new:
            return int(self.scanned.new.rows.sum())
        return self.brought.rows if self.repeats_past else self.after.notes.rows

    @property
    def brought_days(self) -> tuple[int, int] | None:
        totals = (self.scanned.new if self.date else None) if self.repeats_past else self.after.totals
        return totals.span() if totals and len(totals.days) else None

    def as_load(self, at: datetime) -> Load:
        return Load(
            at=at,
            digest=self.after.notes.digest,
            table_rows=self.after.notes.rows,
            new_rows=self.brought_rows,
            new=self.own,
            days=self.brought_days,
            repeats_past=self.repeats_past,
            gone=self.gone,
            changed=self.changed,
        )

    def _newest_before(self) -> list[Summary]:
        """Young rows can differ from the rest, as when nothing has shipped yet. A first load had those too."""
        assert self.date
        if sum(each.repeats_past for each in self.loads if each.new) >= 3:
            return []
        old = self.before.sample
        times, wanted = np.nan_to_num(old.times(self.date), nan=-np.inf), self.brought.rows >> old.halvings
        return [summary_of(old.where(times >= np.sort(times)[-min(len(old), max(wanted, 5))]))]
