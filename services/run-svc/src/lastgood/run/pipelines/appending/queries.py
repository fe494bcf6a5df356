"""What an append needs to know of the SQL above it: which rows it picks, and which columns come from the clock."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import IntEnum

from sqlglot import exp

from lastgood.chassis.errors import Problem
from lastgood.reader.columns import folded
from lastgood.tables.sql.parsing import parse_query

_PICKING = (exp.Where, exp.Having, exp.Qualify, exp.Join, exp.Limit, exp.Offset, exp.TableSample)
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime, exp.Localtimestamp, exp.Localtime)
_OTHER_CLOCKS = {"now", "ago", "age", "get_current_timestamp", "current_localtime", "transaction_timestamp"}
_OTHER_CHANCES = {"uuidv4", "uuidv7"}
_TO_PERIODS = (exp.Date, exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.LastDay)
_PERIODS = {"year", "quarter", "month", "week", "day", "hour"}


class Varies(IntEnum):
    """How a column can differ between two runs over the same rows. An expression takes the highest of its parts."""

    BY_PERIOD = 1
    """It names the day, month or the like of the run, and nothing else."""
    BY_MOMENT = 2
    OTHERWISE = 3
    """It is random, or mixes the clock with the row's own values."""


def varying_columns(queries: Iterable[str], columns: Iterable[str]) -> dict[str, Varies]:
    """Those of a result's columns that vary, by folded name. The queries that led to it come in the order that they ran."""
    known = _varying_names(map(parse_query, queries))
    for name in columns:
        # A column with no alias is named after its expression.
        with suppress(Problem):
            if "current_" in name.lower() or "(" in name:
                varies = _varies(parse_query(f"SELECT {name}"), {})
                known |= {folded(name): varies} if varies else {}
    return {name: known[name] for name in map(folded, columns) if name in known}


def filters_of(sql: str) -> list[str]:
    return [each.sql("duckdb", comments=False) for each in parse_query(sql).find_all(*_PICKING)]


def without_where(sql: str) -> str:
    query = parse_query(sql)
    for each in list(query.find_all(exp.Where)):
        # One in a cell's subquery or in a joined one changes values.
        if each.parent and not each.parent.find_ancestor(exp.Alias, exp.Join, exp.Func):
            each.pop()
    return query.sql("duckdb", comments=False)


def picks_by_clock(queries: Iterable[str]) -> bool:
    """Whether they could pick other rows of the same tables at another time."""
    parsed = [parse_query(sql) for sql in queries]
    known = _varying_names(parsed)
    filters = (each for query in parsed for each in query.find_all(*_PICKING))
    return any(_varies(each.args.get("on") or each, known) for each in filters)


def _varying_names(queries: Iterable[exp.Expr]) -> dict[str, Varies]:
    known: dict[str, Varies] = {}
    for name, cell in (each for query in queries for each in _named_cells(query)):
        if varies := _varies(cell, known):
            known[folded(name)] = varies
    return known


def _named_cells(node: exp.Expr) -> Iterable[tuple[str, exp.Expr]]:
    """Each after those that it can refer to."""
    first = (exp.With, exp.From, exp.Join)
    for child in sorted(node.iter_expressions(), key=lambda each: [not isinstance(each, k) for k in first]):
        yield from _named_cells(child)
    if isinstance(node, exp.Alias):
        yield node.alias, node.this
    elif isinstance(node, (exp.CTE, exp.Subquery)):
        yield from _by_position(node.alias_column_names, node.this)
    elif isinstance(node, exp.SetOperation) and not (node.args.get("by_name") or node.is_star):
        yield from _by_position([each.output_name for each in node.selects], node.expression)


def _by_position(names: list[str], query: exp.Expr) -> Iterable[tuple[str, exp.Expr]]:
    if isinstance(query, exp.Query) and not query.is_star:
        yield from zip(names, query.selects, strict=False)


def _varies(expression: exp.Expr, known: Mapping[str, Varies]) -> Varies | None:
    found, has_own = [], False
    for node in expression.walk():
        if isinstance(node, exp.Column):
            varies = known.get(folded(node.name))
            has_own |= varies is None
        elif _is_clock(node):
            varies = Varies.BY_PERIOD if isinstance(node, exp.CurrentDate) else Varies.BY_MOMENT
        else:
            is_chance = isinstance(node, (exp.Rand, exp.Uuid)) or _called(node) in _OTHER_CHANCES
            varies = Varies.OTHERWISE if is_chance else None
        if varies:
            found.append(Varies.BY_PERIOD if varies is Varies.BY_MOMENT and _is_rounded(node) else varies)
    if not found:
        return None
    return Varies.OTHERWISE if has_own else max(found)


def _is_clock(node: exp.Expr) -> bool:
    return isinstance(node, _CLOCKS) or (_called(node) in _OTHER_CLOCKS and len(node.expressions) < 2)


def _called(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _is_rounded(node: exp.Expr) -> bool:
    outer = node.parent
    if outer is None:
        return False
    if isinstance(outer, (exp.DateTrunc, exp.TimestampTrunc)):
        return outer.text("unit").lower() in _PERIODS
    if isinstance(outer, exp.TimeToStr):
        return not any(f"%{letter}" in outer.text("format") for letter in "MSfgnTXc")
    is_date = isinstance(outer, exp.Cast) and outer.to.is_type("date")
    return is_date or isinstance(outer, _TO_PERIODS) or _is_rounded(outer)
