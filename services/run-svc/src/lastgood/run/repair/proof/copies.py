"""Perturbed copies of the last good inputs, as SQL. They are what a constant or a lucky filter fails on.

Every choice is a hash of the row's number, so a copy is the same each time that it is made.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from lastgood.reader.columns import DATE_TYPES, ColumnType, literal
from lastgood.run.repair.proof.fields import Field
from lastgood.run.repair.proof.words import changed_numbers, numbers_in, texts_in

SAMPLE_ROWS = 50_000
_SEED_ROWS = 300
_ROWS = 600
# Beside the table that grows, another gains only a few rows, or a join would multiply them.
_EXTRA_ROWS = 40
_MOST_LITERALS = 60

_ODD_NUMBERS = ("0", "-1", "-73.25", "-4096", "1", "0.01", "0.125", "0.5", "17.49", "1234.567891", "999")
_LARGE_NUMBERS = ("16777217", "98765432.19", "3000000007", "-2468013.57")
_ODD_MOMENTS = (
    "1999-12-31 23:59:59",
    "2024-02-29 12:30:45.678",
    "2041-01-01 00:00:00",
    "1969-07-20 20:17:00",
)
_ODD_TEXTS = ("", " padded ", "MiXed Case", "lower", "UPPER", "Ünï-cödé, & 'co'", "0", "long " * 60)

Cell = Callable[[Field, str, str], str | None]
"""From a column, one of its real values and a random number: a made-up value, or None to leave it be."""


@dataclass(frozen=True)
class Copy:
    has: str
    """Ends the words "a copy of the last good inputs with"."""
    cell: Cell | None = None
    rows: int = _ROWS
    may_overflow: bool = False
    throughout: bool = False
    """Every value of the columns that the repair touches is made up, so that no aggregate can hide one."""

    def sql(
        self, fields: Mapping[int, Field], row_count: int, *, grows: bool, only: Collection[Field] | None
    ) -> str:
        """Some columns of `s`, a sample in the wide form. With `only`, the other columns keep real values."""
        rows, seeds = self.rows if grows else _EXTRA_ROWS, max(1, min(row_count, _SEED_ROWS))
        # Half of the rows stay whole, so that repeats and related columns survive. The rest are shuffled.
        reals = ", ".join(
            f"nth_value(c{index}, 1 + {self._dice(f'if(i % 2 = 0, -1, {index})')} % {seeds}) OVER () AS c{index}"
            for index in fields
        )
        cells = ", ".join(
            f"{self._value(index, field) if only is None or field in only else f'c{index}'} AS c{index}"
            for index, field in fields.items()
        )
        padded = f"range({max(rows, seeds)}) AS numbers(i) POSITIONAL JOIN (FROM s LIMIT {seeds})"
        made = f"SELECT {cells} FROM (SELECT i, {reals} FROM {padded}) WHERE i < {rows} ORDER BY i"
        if grows:
            return made
        real = f"SELECT {', '.join(f'c{index}' for index in fields)} FROM s"
        return real if only is not None and not only else f"{real} UNION ALL ({made})"

    def _value(self, index: int, field: Field) -> str:
        real = f"c{index}"
        made_up = self.cell(field, real, self._dice(f"'value {index}'")) if self.cell else None
        if made_up is None:
            return real
        cast = f"TRY_CAST({made_up} AS {field.sql_type})"
        fitted = cast if made_up == "NULL" else f"coalesce({cast}, {real})"
        whether = self._dice(f"'whether {index}'")
        return fitted if self.throughout else f"CASE WHEN {whether} % 3 = 0 THEN {fitted} ELSE {real} END"

    def _dice(self, purpose: str) -> str:
        return f"(hash(concat_ws('/', i, {literal(self.has)}, {purpose})) >> 8)::BIGINT"


def copies_for(old_code: str, code: str) -> list[Copy]:
    return [
        Copy("rows repeated and columns shuffled"),
        Copy("negative, zero and fractional numbers, and unusual dates and text", _odd),
        Copy("NULLs", lambda *_: "NULL"),
        Copy("only NULLs in the columns that the repair touches", lambda *_: "NULL", throughout=True),
        Copy("the values that the code names", _named(old_code, code)),
        Copy("many new values", _novel, _rows_past_limits(old_code, code)),
        Copy("large numbers", _large, may_overflow=True),
        Copy("only two rows", rows=2),
    ]


def _one_of(values: Sequence[str], dice: str) -> str | None:
    return f"[{', '.join(map(literal, values))}][1 + {dice} % {len(values)}]" if values else None


def _odd(field: Field, real: str, dice: str) -> str | None:
    if field.holds_numbers:
        whole = [each for each in _ODD_NUMBERS if "." not in each]
        # Text that has held only whole numbers may be cast to an integer.
        return _one_of(whole if field.is_text else _ODD_NUMBERS, dice)
    if field.type is ColumnType.BOOLEAN:
        return f"{dice} % 2 = 0"
    if not (field.is_text or field.type in DATE_TYPES):
        return None
    # A new value makes a group of one row, in which an aggregate can't hide an odd number.
    odd = _one_of(_ODD_TEXTS if field.is_text else _ODD_MOMENTS, dice)
    return f"if({dice} // 1000 % 3 = 0, {odd}, ({_novel(field, real, dice)})::VARCHAR)"


def _large(field: Field, real: str, dice: str) -> str | None:
    return _one_of(_LARGE_NUMBERS, dice) if field.holds_numbers else None


def _novel(field: Field, real: str, dice: str) -> str | None:
    if field.holds_numbers:
        return "i + 1"
    if field.type in DATE_TYPES:
        return f"TRY({real} + to_days(({dice} % 7300 - 3650)::INTEGER))"
    return f"chr((65 + {dice} % 26)::INTEGER) || 'new ' || i" if field.is_text else None


def _named(old_code: str, code: str) -> Cell:
    texts = _telling(texts_in(old_code), texts_in(code))
    named = [Decimal(each) for each in _telling(numbers_in(old_code), numbers_in(code))]
    numbers = [f"{near:f}" for each in named if each < 10**15 for near in (each, each - 1, each + 1, -each)]
    years = [f"{each:.0f}-06-15" for each in named if 1900 <= each <= 2200]
    moments = [each for each in texts if each[:4].isdigit()] + years

    def cell(field: Field, real: str, dice: str) -> str | None:
        if field.holds_numbers:
            return _one_of(numbers, dice)
        if field.type in DATE_TYPES and moments:
            return f"TRY_CAST({_one_of(moments, dice)} AS TIMESTAMP) + to_days(({dice} // 1000 % 3 - 1)::INTEGER)"
        return _one_of(texts, dice) if field.is_text else None

    return cell


def _telling(old: set[str], new: set[str]) -> list[str]:
    """Those that only one of the two has come up three times as often."""
    return sorted(old ^ new)[:_MOST_LITERALS] * 3 + sorted(old & new)[:_MOST_LITERALS]


def _rows_past_limits(old_code: str, code: str) -> int:
    """Any number that only one of the two has may be a count of rows."""
    return min(SAMPLE_ROWS, max([_ROWS, *(int(10 * each) for each in changed_numbers(old_code, code))]))


def outruns_the_copies(old_code: str, code: str) -> bool:
    return any(10 * each > SAMPLE_ROWS for each in changed_numbers(old_code, code))
