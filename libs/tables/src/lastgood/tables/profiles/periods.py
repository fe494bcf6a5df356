"""Reads a time from a column that names periods, such as 2024-03, Q1 2024, 202403, or a year beside a month."""

from collections.abc import Callable, Sequence

from lastgood.reader.columns import DATE_TYPES, Column, ColumnType
from lastgood.tables.profiles.names import is_named_like_a_time, words_of

_FORMATS = (
    "%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%Y-%b", "%G-W%V",
    "%Y-%m-%d", "%Y-%m-%d %H:%M:%S",
)  # fmt: skip
_YEARS = {"year", "yr", "fy"}
_OF_A_YEAR = {"fiscal", "financial", "calendar", "report", "reporting", "tax", *_YEARS}
_OF_A_PERIOD = {"period", "month", "date", "day", "yearmonth", "yyyymm", "ym"}


def time_of(columns: Sequence[Column], name: str, cell: Callable[[str], str]) -> str | None:
    """SQL for when each row's period starts, or None if the column can't say. `cell` gives a column's SQL."""
    kind, words = next((each.type for each in columns if each.name == name), None), set(words_of(name))
    if kind in DATE_TYPES:
        return cell(name)
    if kind is ColumnType.TEXT:
        found: str | None = _of_text(f"trim({cell(name)})", words)
    elif kind is ColumnType.INTEGER and words & _YEARS and words <= _OF_A_YEAR:
        found = _of_a_year(columns, name, cell)
    elif kind is ColumnType.INTEGER and words & _OF_A_PERIOD:
        number = f"TRY_CAST({cell(name)} AS BIGINT)"
        day = f"if({number} < 1000000, {number} * 100 + 1, {number})"
        found = f"try(make_date({day} // 10000, {day} // 100 % 100, {day} % 100))"
    else:
        return None
    # Any other year is a code that only looks like one.
    return found and f"CASE WHEN year({found}) BETWEEN 1900 AND 2100 THEN {found}::TIMESTAMP END"


def _of_text(text: str, words: set[str]) -> str:
    # Under any other name, Mar-24 may be the 24th of March.
    formats = [*["%b-%y"] * bool(words & {"period", "month"}), *_FORMATS]
    quarter = rf"regexp_replace({text}, '^(?:(\d{{4}})[ -]?Q([1-4])|Q([1-4])[ -]?(\d{{4}}))$', '\1\4 Q\2\3')"
    start = f"try_strptime({quarter}, '%Y Q%m')"
    return f"coalesce(try_strptime({text}, {formats}), {start} + to_months(2 * month({start})::INT - 2))"


def _of_a_year(columns: Sequence[Column], name: str, cell: Callable[[str], str]) -> str | None:
    """Beside a finer part that can't be read with it, such as a fiscal year's month, a year is too coarse to serve."""
    finer = {
        " ".join(words_of(each.name)): each.name
        for each in columns
        if each.name != name and is_named_like_a_time(each.name)
    }
    month = day = "1"
    is_calendar = set(words_of(name)) <= {"calendar", "year", "yr"}
    if is_calendar and "month" in finer:
        own = cell(finer["month"])
        month = f"coalesce(TRY_CAST({own} AS INT), month(try_strptime({own}::VARCHAR, ['%b', '%B'])))"
        day = f"TRY_CAST({cell(finer['day'])} AS INT)" if "day" in finer else day
    elif is_calendar and finer.keys() == {"quarter"}:
        month = f"3 * TRY_CAST(ltrim({cell(finer['quarter'])}::VARCHAR, 'Q') AS INT) - 2"
    elif finer:
        return None
    return f"try(make_date(TRY_CAST({cell(name)} AS INT), {month}, {day}))"
