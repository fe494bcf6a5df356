"""The old code on inputs in their old form must equal the new code on the same inputs in their new form."""

from collections.abc import Sequence
from enum import Enum, auto

from lastgood.api.projects import Judgement
from lastgood.run.repair.proof.changes import Change
from lastgood.run.repair.proof.comparison import keeps_order, same_rows
from lastgood.run.repair.proof.copies import SAMPLE_ROWS, Copy, copies_for, outruns_the_copies
from lastgood.run.repair.proof.fields import Field
from lastgood.run.repair.proof.words import (
    adds_a_filter,
    adds_a_lenient_cast,
    adds_a_limit,
    mentions,
    picks_by_order,
    sorts,
)
from lastgood.run.repair.verdicts import Refusal, doubt
from lastgood.run.repair.workbench import Inputs, Result, Workbench
from lastgood.tables.sql.inputs import TableInput

# DuckDB gives every part of every expression a buffer, and a few hundred columns' worth pass its memory limit.
_COLUMNS_AT_ONCE = 30
# Code that picks one of two tied rows agrees with itself half of the time.
_RERUNS_FOR_TIES = 12


class Outcome(Enum):
    SAME = auto()
    BOTH_EMPTY = auto()
    DIFFERENT = auto()
    NEW_FAILS = auto()
    OLD_FAILS = auto()
    OLD_VARIES = auto()


_WRONG = (Outcome.DIFFERENT, Outcome.NEW_FAILS)
_UNTESTED = (Outcome.OLD_FAILS, Outcome.OLD_VARIES)


class BackTest:
    """Each test raises a Refusal, or returns what it leaves in doubt."""

    def __init__(self, bench: Workbench, changes: Sequence[Change], old_code: str, code: str) -> None:
        self._bench, self._changes, self._old_code, self._code = bench, changes, old_code, code

    async def on_last_good(self) -> list[Judgement]:
        forms = [await self._real_forms(change) for change in self._changes]
        outcome = await self._compare(*_sides(forms))
        if outcome in _WRONG:
            raise Refusal("back_test_failed", inputs="the last good inputs")
        if outcome in _UNTESTED:
            return [doubt("old_code_fails" if outcome is Outcome.OLD_FAILS else "not_repeatable")]
        return await self._on_copies()

    async def on_new_inputs(self) -> list[Judgement]:
        outcome = await self._compare(*_sides([await self._new_forms(change) for change in self._changes]))
        if outcome is Outcome.DIFFERENT:
            raise Refusal("forward_test_failed")
        if outcome is Outcome.OLD_VARIES:
            return [doubt("not_repeatable")]
        unexplained = outcome in (Outcome.OLD_FAILS, Outcome.NEW_FAILS)
        return (
            [doubt("unexplained_failure")]
            if unexplained or all(each.is_none for each in self._changes)
            else []
        )

    async def _on_copies(self) -> list[Judgement]:
        outcomes, doubts = [], []
        for copy in copies_for(self._old_code, self._code):
            inputs = f"a copy of the last good inputs with {copy.has}"
            outcomes.append(outcome := await self._on_copy(copy))
            if outcome is Outcome.DIFFERENT or (outcome is Outcome.NEW_FAILS and copy.cell is None):
                raise Refusal("back_test_failed", inputs=inputs)
            if outcome is Outcome.NEW_FAILS and not copy.may_overflow:
                doubts.append(doubt("fails_on_a_copy", inputs=inputs))
        if Outcome.SAME not in outcomes or 2 * sum(each in _UNTESTED for each in outcomes) > len(outcomes):
            doubts.append(doubt("too_little_tested"))
        return doubts + self._beyond_the_copies()

    def _beyond_the_copies(self) -> list[Judgement]:
        """No change of columns calls for these, and a condition that no copy met could still meet a real row."""
        codes = (self._old_code, self._code)
        if adds_a_limit(*codes) or outruns_the_copies(*codes):
            return [doubt("adds_a_limit")]
        if adds_a_lenient_cast(*codes):
            return [doubt("adds_a_lenient_cast")]
        return [doubt("adds_a_filter")] if adds_a_filter(*codes) else []

    async def _on_copy(self, copy: Copy) -> Outcome:
        """If the old code can't take made-up values everywhere, they go only where the two codes differ."""
        for narrow in (copy.throughout, True):
            forms = [await self._copied_forms(change, copy, narrow) for change in self._changes]
            if (outcome := await self._compare(*_sides(forms), on_copy=True)) is not Outcome.OLD_FAILS:
                break
        return outcome

    async def _compare(self, old: Inputs, new: Inputs, *, on_copy: bool = False) -> Outcome:
        bench = self._bench
        if (expected := await bench.attempt(self._old_code, old, on_copy=on_copy)) is None:
            return Outcome.OLD_FAILS
        if (actual := await bench.attempt(self._code, new, on_copy=on_copy)) is None:
            return Outcome.NEW_FAILS
        if await self._agree(expected, actual):
            return Outcome.SAME if expected.written.row_count else Outcome.BOTH_EMPTY
        for _ in range(_RERUNS_FOR_TIES if picks_by_order(self._old_code) else 1):
            again = await bench.attempt_again(self._old_code, old, on_copy=on_copy)
            if not (again and await self._agree(expected, again)):
                return Outcome.OLD_VARIES
        return Outcome.DIFFERENT

    async def _agree(self, expected: Result, actual: Result) -> bool:
        return await same_rows(self._bench, expected, actual) and (
            not sorts(self._old_code) or await keeps_order(self._bench, expected, actual)
        )

    async def _real_forms(self, change: Change) -> Inputs:
        if change.is_none:
            return change.old.input, change.old.input
        wide, tables = change.wide(), {"o": change.old.input, "n": change.new.input}
        new = await self._bench.table(change.new.name, change.new_form(wide), **tables)
        if not any(each.is_retyped and not each.new.is_text for each in change.kept):
            return change.old.input, new
        return await self._bench.table(change.old.name, change.old_form(wide, made_up=False), **tables), new

    async def _new_forms(self, change: Change) -> Inputs:
        name, new = change.new.name, change.new.input
        if change.is_none:
            return new, new
        readable = change.readable()
        undone = await self._bench.table(name, change.undone(), n=new)
        return undone, await self._bench.table(name, readable, n=new) if readable else new

    async def _copied_forms(self, change: Change, copy: Copy, narrow: bool) -> Inputs:
        name, bench = change.new.name, self._bench
        wide, tables = await self._copied(change, copy, self._touched(change) if narrow else None)
        old = await bench.table(name, change.old_form(wide, made_up=True), **tables)
        return old, old if change.is_none else await bench.table(name, change.new_form(wide), **tables)

    async def _copied(
        self, change: Change, copy: Copy, only: set[Field] | None
    ) -> tuple[str, dict[str, TableInput]]:
        """SQL for the copy in the wide form, and the tables that it reads."""
        sampling = change.wide(f"(FROM o USING SAMPLE reservoir({SAMPLE_ROWS} ROWS) REPEATABLE (1))")
        sample = await self._bench.table("s", sampling, o=change.old.input, n=change.new.input)
        grows = change is max(self._changes, key=lambda each: (not each.is_none, each.old.row_count))
        fields = list(enumerate(change.wide_fields))
        parts = (
            copy.sql(
                dict(fields[start : start + _COLUMNS_AT_ONCE]), change.old.row_count, grows=grows, only=only
            )
            for start in range(0, len(fields), _COLUMNS_AT_ONCE)
        )
        if len(fields) <= _COLUMNS_AT_ONCE:
            return next(parts), {"s": sample}
        tables = {f"p{n}": await self._bench.table("p", sql, s=sample) for n, sql in enumerate(parts)}
        return f"FROM {' POSITIONAL JOIN '.join(tables)}", tables

    def _touched(self, change: Change) -> set[Field]:
        return {
            field
            for field in change.wide_fields
            if mentions(self._code, field.name) != mentions(self._old_code, field.name)
        } | {each.old for each in change.altered}


def _sides(forms: Sequence[Inputs]) -> tuple[Inputs, Inputs]:
    return tuple(old for old, _ in forms), tuple(new for _, new in forms)
