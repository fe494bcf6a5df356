"""Vectorised reading of the cells that are spelled the way their column usually is.

Polars' own parsers are generous: they round decimals, take 24-01-05 for the year 24 and roll a 60th second
over. So each shortcut takes only what a strict pattern lets through, and leaves the rest to `read_cell`.
"""

import re
from typing import NamedTuple

import polars as pl

from lastgood.tables.columns import ColumnType
from lastgood.tables.reading.dates import DateFormat
from lastgood.tables.reading.numbers import SPACES, NumberFormat, grouped_digits
from lastgood.tables.reading.readings import Reading
from lastgood.tables.reading.values import BOOLEAN, BOOLEANS, Census, Fit, Kind, Size, read_cell

_EXAMPLES = 24
_CELL = pl.first()
_WHOLE = Fit(Kind.NUMBER, (NumberFormat("."), NumberFormat(",")))


class Taken(NamedTuple):
    mask: pl.Series
    """The cells that were counted."""
    census: Census
    values: pl.Series | None
    """Their values, with null for a misfit and for every other cell. None for a text column."""


def take_usual(cells: pl.Series, reading: Reading) -> Taken | None:
    present = cells.drop_nulls()
    examples: list[str] = present.gather_every(len(present) // _EXAMPLES + 1).to_list()
    if reading.type is ColumnType.BOOLEAN:
        return _booleans(cells, examples)
    if isinstance(reading.format, DateFormat):
        return _timestamps(cells, reading, reading.format, examples)
    if not isinstance(reading.format, NumberFormat):
        return None
    if _mostly(examples, "-?[0-9]+", 0.9) and reading.type is not ColumnType.FLOAT:
        return _integers(cells, reading)
    return _numbers(cells, reading, reading.format, examples)


def _mostly(examples: list[str], pattern: str, share: float) -> bool:
    return sum(re.fullmatch(pattern, text) is not None for text in examples) >= share * len(examples)


def _booleans(cells: pl.Series, examples: list[str]) -> Taken:
    spellings = {text for text in examples if text.lower() in BOOLEANS}
    spellings |= {"true", "false"} if spellings <= {"true", "false"} else set()
    is_true, is_false = (
        pl.any_horizontal(False, *(text == _CELL for text in spellings if BOOLEANS[text.lower()] is value))
        for value in (True, False)
    )
    values = (
        cells.to_frame()
        .select(pl.when(is_true | is_false | _CELL.is_null()).then(is_true & _CELL.is_not_null()))
        .to_series()
    )
    values = cells.to_frame().select(pl.when(_CELL.is_not_null()).then(values)).to_series()
    census = Census()
    census.add(BOOLEAN, values.count())
    return Taken(values.is_not_null(), census, values)


def _integers(cells: pl.Series, reading: Reading) -> Taken:
    # Comparing text leaves out a plus sign and leading zeros at a fraction of a pattern's cost.
    plain = (_CELL >= "1") | (_CELL == "0") | ((_CELL >= "-1") & (_CELL < "-:"))
    values = cells.to_frame().select(pl.when(plain).then(_CELL.cast(pl.Int64, strict=False))).to_series()
    census = Census()
    if values.count():
        size = Size(digits=max(len(str(bound).lstrip("-0")) for bound in (values.min(), values.max())))
        census.add(_WHOLE, values.count(), (size, size))
    stored = None if reading.type is ColumnType.TEXT else values.cast(reading.dtype, strict=False)
    return Taken(values.is_not_null(), census, stored)


def _numbers(cells: pl.Series, reading: Reading, wanted: NumberFormat, examples: list[str]) -> Taken:
    mark = wanted.decimal_mark
    # Longer fractions than the column holds are left to `read_cell`, so the cast never rounds.
    limit = 19 if reading.type in (ColumnType.TEXT, ColumnType.FLOAT) else reading.scale
    fraction = f"(?:[{mark}][0-9]{{1,{limit}}})?" if limit else ""
    whole = "0|[1-9][0-9]{0,17}"
    if _mostly(examples, rf"-?[0-9]+(?:[{mark}][0-9]+)?", 0.9):
        usual = _CELL.str.contains(f"^-?(?:{whole}){fraction}$")
        plain = _CELL if mark == "." else _CELL.str.replace(",", ".", literal=True)
        has_currency = pl.lit(False)
    else:
        body = f"(?:{whole}|{grouped_digits(mark)}){fraction}"
        sign = re.escape(wanted.currency)
        amount = f"(?:{body}|{sign}[{SPACES}]?{body}|{body}[{SPACES}]?{sign})" if sign else body
        if "." in wanted.currency:
            amount = body
        usual = _CELL.str.contains(rf"^(?:-?{amount}|\({amount}\))$") & (_CELL.str.len_bytes() <= 18)
        plain = _CELL.str.replace("(", "-", literal=True).str.replace_all(f"[^-0-9{mark}]", "")
        plain = plain if mark == "." else plain.str.replace(",", ".", literal=True)
        has_currency = _CELL.str.contains(wanted.currency, literal=True) if sign else pl.lit(False)
    frame = cells.to_frame().select(
        written=_CELL, plain=pl.when(usual).then(plain), has_currency=has_currency
    )
    census = _count_numbers(frame, wanted)
    values = None if reading.type is ColumnType.TEXT else frame["plain"].cast(reading.dtype, strict=False)
    return Taken(frame["plain"].is_not_null(), census, values)


def _count_numbers(frame: pl.DataFrame, wanted: NumberFormat) -> Census:
    """Cells of one length, with the mark in one place, have the same fit. So one of each is read in full."""
    plain, written = pl.col("plain"), pl.col("written")
    other_mark = "," if wanted.decimal_mark == "." else "."
    traits = {
        "length": plain.str.len_bytes(),
        "point": plain.str.find(".", literal=True),
        "negative": plain < "0",
        "below_one": plain.str.starts_with("0") | plain.str.starts_with("-0"),
        "has_currency": pl.col("has_currency"),
        "written_length": written.str.len_bytes(),
        "has_other_mark": written.str.contains(other_mark, literal=True),
    }
    groups = (
        frame.filter(plain.is_not_null())
        .group_by(e.alias(n) for n, e in traits.items())
        .agg(written.first(), pl.len())
    )
    census = Census()
    for text, count in groups.select(written, "len").iter_rows():
        cell = read_cell(text)
        census.add(cell.fit, count, cell.sizes)
    return census


_DATE_TOKENS = {
    "YYYY": ("%Y", "[1-9][0-9]{3}"),
    "MM": ("%m", "[0-9]{1,2}"),
    "DD": ("%d", "[0-9]{1,2}"),
}
_TIME_OF_DAY = re.compile(
    r"[-/.0-9]+(?P<gap>[T ])[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2}(?P<fraction>\.[0-9]+)?)?"
    r"(?P<half> [AP]M)?(?P<zone>Z| UTC| ?[-+][0-9:]+)?"
)


def _timestamps(cells: pl.Series, reading: Reading, wanted: DateFormat, examples: list[str]) -> Taken | None:
    """Dates without a time have no shortcut: they repeat so much that reading each distinct one is faster."""
    spellings = [_spelling(wanted, match) for text in examples if (match := _TIME_OF_DAY.fullmatch(text))]
    spelling = max(spellings, key=spellings.count, default=None)
    if spelling is None or reading.type is ColumnType.DATE or reading.scale > 6:
        return None
    template, pattern = spelling
    usual = pl.when(_CELL.str.contains(pattern)).then(_CELL)
    parsed = usual.str.to_datetime(template, time_unit="us", strict=False, cache=False)
    values = cells.to_frame().select(parsed).to_series()
    size, census = Size(fractional=True), Census()
    if wanted.order is None:
        census.add(Fit(Kind.DATE, (wanted,)), values.count(), (size,))
    else:
        day, month = values.dt.day(), values.dt.month()
        both = (wanted, wanted.swapped) if wanted.order == "dmy" else (wanted.swapped, wanted)
        census.add(Fit(Kind.DATE, (wanted,)), int((day > 12).sum()), (size,))
        census.add(Fit(Kind.DATE, both), int((day == month).sum()), (size, size))
        census.add(Fit(Kind.DATE, both, True), int(((day <= 12) & (day != month)).sum()), (size, size))
    stored = None if reading.type is ColumnType.TEXT else values.cast(reading.dtype)
    return Taken(values.is_not_null(), census, stored)


def _spelling(wanted: DateFormat, example: re.Match[str]) -> tuple[str, str] | None:
    """A strptime template for cells like the example, and the pattern that guards it."""
    zone = example["zone"] or ""
    is_offset = zone[-1:].isdigit()
    if not re.fullmatch(r"(?:YYYY|MM|DD|[-/.]){5}", wanted.layout) or wanted.zoned != bool(zone):
        return None
    if is_offset and wanted.order:
        return None  # The day in UTC wouldn't tell which orders the written date fits.
    template, pattern = wanted.layout, wanted.layout.replace(".", "[.]")
    for token, (directive, digits) in _DATE_TOKENS.items():
        template, pattern = template.replace(token, directive), pattern.replace(token, digits)
    template += example["gap"] + ("%I:%M" if example["half"] else "%H:%M")
    pattern += example["gap"] + "[0-9]{1,2}:[0-5][0-9]"
    if example["seconds"]:
        template, pattern = template + ":%S", pattern + ":[0-5][0-9]"
    if example["fraction"]:
        template, pattern = template + "%.f", pattern + "(?:[.][0-9]{1,6})?"
    if example["half"]:
        template, pattern = template + " %p", pattern + " [AP]M"
    if is_offset:
        gap = " " if zone[0] == " " else ""
        return f"{template}{gap}%#z", f"^{pattern}{gap}(?:Z|[-+](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)$"
    return template + zone, f"^{pattern}{zone}$"
