"""How a column's values pass from their last good form to their new one, and back, as SQL."""

import re
from dataclasses import dataclass, replace

from lastgood.reader.columns import NUMBER_TYPES, ColumnType, literal
from lastgood.run.repair.proof.fields import NUMBER, Field, Table, is_number, scale_of
from lastgood.run.repair.workbench import Workbench

_RESCALED_DIGITS = 1.7
"""Fifty times as large or as small, so that cents and percentages count."""
_AFFIXED = rf"^([^0-9]*?)({NUMBER})([^0-9]*)$"
_UNIT = re.compile(r"(?:[^\W\d_]|[\s$€£¥₹₩₽₺₪°#])*")
_CODE_PREFIX = re.compile(r"[^\W\d_]+-")
_SIGNS = re.compile(r"[-\N{MINUS SIGN}\N{EN DASH}%‰()<>≤≥]")
# These change the size or the sign of the number that they stand by.
_NOT_A_UNIT = re.compile(
    r"\b(?:[kmbtcp]|mm|mn|mio|mil+|mln|mrd|bn|bil+|tsd|thou|[km](?:eur|usd|gbp)|teur|pct|pc|bps?|ct|cr|dr|[万億亿千百]"
    r"|(?:hundred|thousand|million|billion|trillion|lakh|crore|dozen|cent|percent)s?|pence|minus)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Conversion:
    old: Field
    new: Field
    prefix: str = ""
    suffix: str = ""
    always_affixed: bool = False
    wider_type: str | None = None
    """What the new values need, where the old type would round them."""
    unreadable_count: int = 0

    @property
    def is_parsed(self) -> bool:
        """The new values are text that stands for something else."""
        new_text = self.new.is_text and not self.old.is_text
        return new_text or (
            self.new.is_text and self.old.holds_numbers and self.new.numbers < self.new.values
        )

    @property
    def is_retyped(self) -> bool:
        return self.is_parsed or self.old.sql_type != self.new.sql_type

    def applied(self, value: str) -> str:
        converted = f"TRY_CAST({value} AS {self.new.sql_type})"
        return (
            f"{literal(self.prefix)} || {converted} || {literal(self.suffix)}"
            if self.always_affixed
            else converted
        )

    def survivor(self, value: str) -> str:
        """An old value, less what the new type can't hold."""
        return f"TRY_CAST(TRY_CAST({value} AS {self.new.sql_type}) AS {self.old.sql_type})"

    def undone(self, value: str) -> str:
        """NULL for a value that can't be read."""
        return f"TRY_CAST({self.bare(value)} AS {self.wider_type or self.old.sql_type})"

    def bare(self, value: str) -> str:
        if not (self.is_parsed and self.old.holds_numbers):
            return value
        inner = f"{value}[{len(self.prefix) + 1}:{-1 - len(self.suffix)}]"
        affixed = f"{value} = {literal(self.prefix)} || {inner} || {literal(self.suffix)}"
        plain = f"WHEN {is_number(value)} THEN trim({value})"
        return f"(CASE {plain} WHEN {affixed} AND {is_number(inner)} THEN trim({inner}) END)"

    def is_unreadable(self, value: str) -> str:
        return f"(trim({value}::VARCHAR) <> '' AND {self.undone(value)} IS NULL)"

    def comparable(self) -> tuple[str, str]:
        """The old and the new column in one type, in which nothing is rounded into agreeing."""
        old, new = self.old.sql, self.new.sql
        if not self.is_retyped:
            return old, new
        if self.old.holds_numbers:
            return f"TRY_CAST({old} AS DOUBLE)", f"TRY_CAST({self.bare(new)} AS DOUBLE)"
        return (self.applied(old), new) if self.old.is_text else (old, self.undone(new))


def could_become(old: Field, new: Field) -> bool:
    return old.type.is_like(new.type) or old.type is new.type or old.is_text or new.is_text


async def conversion_of(
    bench: Workbench, old: Field, new: Field, table: Table, *, any_affix: bool = False
) -> Conversion:
    """With `any_affix`, text beside the numbers needn't be a unit, and the caller must bear that reading out."""
    conversion = Conversion(old, new)
    if conversion.is_parsed and old.holds_numbers:
        affixed = await _with_affix(bench, conversion, table)
        if all(map(_may_be_a_label if any_affix else is_unit, (affixed.prefix, affixed.suffix))):
            conversion = affixed
    if conversion.is_retyped and old.type in NUMBER_TYPES and old.type is not ColumnType.FLOAT:
        conversion = await _widened(bench, conversion, table)
    if not conversion.is_retyped:
        return conversion
    [count] = await bench.row(
        f"SELECT count(*) FROM t WHERE {conversion.is_unreadable(new.sql)}", t=table.input
    )
    return replace(conversion, unreadable_count=count)


async def _with_affix(bench: Workbench, conversion: Conversion, table: Table) -> Conversion:
    value = conversion.new.sql
    affixes = await bench.rows(
        f"""SELECT regexp_extract({value}, '{_AFFIXED}', 1), regexp_extract({value}, '{_AFFIXED}', 3),
            bool_and(regexp_extract({value}, '{_AFFIXED}', 2)[1] = '-')
        FROM t WHERE regexp_matches({value}, '{_AFFIXED}') AND NOT {is_number(value)} GROUP BY 1, 2 LIMIT 2""",
        t=table.input,
    )
    if len(affixes) != 1:
        return conversion
    prefix, suffix, all_hyphened = affixes[0]
    if all_hyphened and prefix[-1:].isalpha():
        prefix += "-"  # INV-1001 is no negative number.
    return replace(conversion, prefix=prefix, suffix=suffix, always_affixed=conversion.new.numbers == 0)


def is_unit(affix: str) -> bool:
    return len(affix) <= 20 and bool(_UNIT.fullmatch(affix)) and not _NOT_A_UNIT.search(affix)


def _may_be_a_label(affix: str) -> bool:
    return bool(_CODE_PREFIX.fullmatch(affix)) or not (_NOT_A_UNIT.search(affix) or _SIGNS.search(affix))


async def is_rescaled(bench: Workbench, conversion: Conversion, old: Table, new: Table) -> bool:
    """As by a multiplier in a language that we don't know."""
    before, after = conversion.comparable()
    [ratio] = await bench.row(
        f"""SELECT abs(log10((SELECT median(nullif(abs({before}), 0)) FROM o)
            / (SELECT median(nullif(abs({after}), 0)) FROM n WHERE NOT {is_number(conversion.new.sql)})))""",
        o=old.input,
        n=new.input,
    )
    return isinstance(ratio, float) and ratio >= _RESCALED_DIGITS


async def _widened(bench: Workbench, conversion: Conversion, table: Table) -> Conversion:
    value, old = conversion.bare(conversion.new.sql), conversion.old
    lost, places = await bench.row(
        rf"""SELECT count(*) FILTER (TRY_CAST(v AS {old.sql_type})::DOUBLE IS DISTINCT FROM TRY_CAST(v AS DOUBLE)),
            max(length(regexp_extract(v::VARCHAR, '\.([0-9]*)', 1)))
        FROM (SELECT {value} AS v FROM t)""",
        t=table.input,
    )
    if not lost:
        return conversion
    exact = scale_of(old.sql_type) < places <= 12
    return replace(conversion, wider_type=f"DECIMAL(38,{places})" if exact else "DOUBLE")
