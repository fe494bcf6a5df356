"""What became of an input's columns since the step last worked, and that change as SQL, done and undone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product

from lastgood.run.repair.proof.conversions import Conversion, conversion_of, could_become, is_rescaled
from lastgood.run.repair.proof.fields import Field, Table
from lastgood.run.repair.proof.renames import Finding, Matcher, Rename, letters, look_alike
from lastgood.run.repair.proof.words import mentions
from lastgood.run.repair.workbench import Workbench

_MOST_PAIRS = 100
_MOST_UNWEIGHED = 500
# Two tables of 5,000 columns have 25 million pairs.
_MOST_LOOKED_AT = 50_000
_MOST_ASSUMPTIONS = 6


@dataclass(frozen=True)
class Change:
    """Its wide form has the old columns and then the added ones, named c0, c1... Both forms are cut from it."""

    old: Table
    new: Table
    kept: tuple[Conversion, ...]
    """Under the same name or another."""
    unknown: tuple[Conversion, ...] = ()
    contradicted: tuple[Conversion, ...] = ()

    @property
    def added(self) -> list[Field]:
        kept = {each.new for each in self.kept}
        return [each for each in self.new.fields if each not in kept]

    @property
    def removed(self) -> list[Field]:
        kept = {each.old for each in self.kept}
        return [each for each in self.old.fields if each not in kept]

    @property
    def altered(self) -> list[Conversion]:
        return [each for each in self.kept if each.is_retyped or each.old.name != each.new.name]

    @property
    def is_none(self) -> bool:
        same_order = [each.name for each in self.old.fields] == [each.name for each in self.new.fields]
        return same_order and not self.altered

    @property
    def wide_fields(self) -> list[Field]:
        return [*self.old.fields, *self.added]

    def wide(self, rows: str = "o") -> str:
        """From `o` and `n`. An added column gets values that it really has, unrelated to the row."""
        olds = [f"c{index}" for index in range(len(self.old.fields))]
        fills = [
            f"(SELECT list({field.sql}) FROM (FROM n LIMIT 300))"
            f"[1 + (hash(r, {index}) % {max(1, min(300, self.new.row_count))})::BIGINT] AS c{index}"
            for index, field in enumerate(self.added, len(olds))
        ]
        numbered = f"(SELECT *, row_number() OVER () FROM {rows}) AS numbered({', '.join(olds)}, r)"
        return f"SELECT {', '.join(olds + fills)} FROM {numbered}" + (" ORDER BY r" if fills else "")

    def old_form(self, wide: str, *, made_up: bool) -> str:
        """A value that the new type can't hold is narrowed on this side too, except real text such as 007."""
        narrowed = {
            each.old: each for each in self.kept if each.is_retyped and (made_up or not each.old.is_text)
        }
        cells = (
            f"{narrowed[field].survivor(f'c{index}') if field in narrowed else f'c{index}'} AS {field.sql}"
            for index, field in enumerate(self.old.fields)
        )
        return f"SELECT {', '.join(cells)} FROM ({wide})"

    def new_form(self, wide: str) -> str:
        cells = {field: f"c{index}" for index, field in enumerate(self.added, len(self.old.fields))}
        olds = {field: f"c{index}" for index, field in enumerate(self.old.fields)}
        cells |= {each.new: each.applied(olds[each.old]) for each in self.kept}
        return (
            f"SELECT {', '.join(f'{cells[field]} AS {field.sql}' for field in self.new.fields)} FROM ({wide})"
        )

    def undone(self) -> str:
        """The new rows, from `n`, in the old form."""
        cells = {field: f"NULL::{field.sql_type}" for field in self.removed}
        cells |= {each.old: each.undone(f"n.{each.new.sql}") for each in self.kept}
        return f"SELECT {', '.join(f'{cells[field]} AS {field.sql}' for field in self.old.fields)} FROM n"

    def readable(self) -> str | None:
        """The new rows, from `n`, with NULL wherever `undone` has to put one."""
        cells = [
            f"CASE WHEN NOT {each.is_unreadable(each.new.sql)} THEN {each.new.sql} END AS {each.new.sql}"
            for each in self.kept
            if each.unreadable_count
        ]
        return f"SELECT * REPLACE ({', '.join(cells)}) FROM n" if cells else None


async def change_between(bench: Workbench, old: Table, new: Table, old_code: str) -> Change:
    now = {field.name: field for field in new.fields}
    same = [await conversion_of(bench, each, now[each.name], new) for each in old.fields if each.name in now]
    change = Change(old, new, tuple(same))
    possible = possible_renames(change, old_code)
    pairs = [await conversion_of(bench, *pair, new) for pair in possible[:_MOST_PAIRS]]
    matcher = Matcher(bench, old, new, [*same, *filter(look_alike, pairs)])
    unweighed = [Rename(Conversion(*pair), Finding.UNKNOWN) for pair in possible[_MOST_PAIRS:]]
    change = replace(change, kept=tuple([await _as_borne_out(bench, matcher, each, change) for each in same]))
    return _settled(change, [await matcher.judge(pair) for pair in pairs] + unweighed)


def possible_renames(change: Change, old_code: str) -> list[tuple[Field, Field]]:
    """Those whose names look alike come first, and in each group the columns that the code names."""
    removed, added = sorted(change.removed, key=lambda each: not mentions(old_code, each.name)), change.added
    spelt = {letters(each): each for each in reversed(added) if letters(each)}
    alike = [(each, spelt[letters(each)]) for each in removed if letters(each) in spelt]
    pairs = dict.fromkeys(islice(chain(alike, product(removed, added)), _MOST_LOOKED_AT))
    return [pair for pair in pairs if could_become(*pair)][: _MOST_PAIRS + _MOST_UNWEIGHED]


async def _as_borne_out(bench: Workbench, matcher: Matcher, column: Conversion, change: Change) -> Conversion:
    """The old values say whether text beside the numbers changes their size, whatever that text looks like."""
    if column.prefix or column.suffix:
        if await is_rescaled(bench, column, change.old, change.new):
            return Conversion(column.old, column.new, unreadable_count=column.new.values - column.new.numbers)
    elif column.unreadable_count:
        read = await conversion_of(bench, column.old, column.new, change.new, any_affix=True)
        if read != column and (await matcher.judge(read)).finding is Finding.CONFIRMED:
            return read
    return column


def _settled(change: Change, renames: Sequence[Rename]) -> Change:
    """Where the values bear out two renames of one column, only a sole exact match counts."""
    confirmed = [each for each in renames if each.finding is Finding.CONFIRMED]
    sure = [
        each.conversion
        for each in confirmed
        if all(
            each.exact and not rival.exact
            for rival in confirmed
            if rival is not each and _clash(each.conversion, rival.conversion)
        )
    ]
    rest = [each for each in renames if not any(_clash(each.conversion, taken) for taken in sure)]
    return replace(
        change,
        kept=(*change.kept, *sure),
        unknown=tuple(each.conversion for each in rest if each.finding is not Finding.CONTRADICTED),
        contradicted=tuple(each.conversion for each in rest if each.finding is Finding.CONTRADICTED),
    )


def _clash(one: Conversion, other: Conversion) -> bool:
    return one.old.name == other.old.name or one.new.name == other.new.name


def assumptions(changes: Sequence[Change], old_code: str, code: str) -> Iterator[list[Change]]:
    """The changes, with each set of unconfirmed renames that would turn the old code into this code."""
    for choice in islice(product(*(_assumed(each, old_code, code) for each in changes)), _MOST_ASSUMPTIONS):
        if list(choice) != list(changes):
            yield list(choice)


def _assumed(change: Change, old_code: str, code: str) -> list[Change]:
    used = [
        each for each in change.unknown if mentions(old_code, each.old.name) and mentions(code, each.new.name)
    ]
    # A repair mostly keeps its columns in the order in which the old code had them.
    used.sort(key=lambda each: (old_code.find(each.old.name), code.find(each.new.name)))
    return [
        replace(change, kept=(*change.kept, *each)) for each in islice(_matchings(used), _MOST_ASSUMPTIONS)
    ]


def _matchings(pairs: Sequence[Conversion]) -> Iterator[tuple[Conversion, ...]]:
    if not pairs:
        yield ()
    for first in (each for each in pairs if each.old == pairs[0].old):
        for rest in _matchings([each for each in pairs if not _clash(each, first)]):
            yield (first, *rest)
