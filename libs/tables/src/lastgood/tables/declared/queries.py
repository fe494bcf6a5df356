"""Each kind of check as a query for what fails it. Only a `condition` and a `no_rows` put someone's text in as SQL."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

from lastgood.api import checks
from lastgood.api.checks import Check, Value
from lastgood.chassis.errors import Problem
from lastgood.reader.columns import NUMBER_TYPES, Column, ColumnType, folded, literal, quoted
from lastgood.tables.sql.parsing import columns_in, tables_in

EARLIER = "the version before"

_NUMBER = re.compile(r"[+-]?([0-9]++\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


async def tables_named(check: Check) -> list[str]:
    """Raises if its SQL can't be read."""
    match check:
        case checks.Relationship():
            return [check.table]
        case checks.NoRows():
            return await tables_in(check.sql)
    await columns_named(check)
    return []


async def columns_named(check: Check) -> list[str]:
    """Of its own table."""
    match check:
        case checks.Unique():
            return check.columns
        case checks.Totals():
            return [check.measure, *check.by]
        case checks.Condition():
            return await _condition_columns(check.sql)
        case checks.NoRows():
            return []
    return [check.column]


async def failing(
    check: Check, name: str, columns: Sequence[Column], others: Mapping[str, Sequence[Column]]
) -> str:
    """`others` has the columns of each other table, by the name that the check calls it."""
    # A missing column can't be left to the database, which has a meaning of its own for names such as `user`.
    named, table = [column_in(columns, each) for each in await columns_named(check)], quoted(name)
    cells = [f"{table}.{quoted(each.name)}" for each in named]
    match check:
        case checks.Unique():
            key, filled = ", ".join(cells), " OR ".join(f"{each} IS NOT NULL" for each in cells)
            return (
                f"FROM {table} WHERE {filled} QUALIFY count(*) OVER (PARTITION BY {key}) > 1 ORDER BY {key}"
            )
        case checks.NotNull():
            return f"FROM {table} WHERE {cells[0]} IS NULL"
        case checks.AcceptedValues():
            cell = f"{cells[0]}::VARCHAR" if named[0].type is ColumnType.TEXT else cells[0]
            values = ", ".join(_literal(each, named[0]) for each in check.values)
            return f"FROM {table} WHERE {cell} NOT IN ({values})"
        case checks.Relationship():
            to = column_in(others.get(check.table, columns), check.to_column, check.table)
            cast = "" if to.type.is_like(named[0].type) else "::VARCHAR"
            # Its alias differs from the table's own name, whatever that is.
            alias = quoted(f"{name} parent")
            match_ = f"{alias}.{quoted(to.name)}{cast} = {cells[0]}{cast}"
            parents = f"FROM {quoted(check.table)} AS {alias} WHERE {match_}"
            return f"FROM {table} WHERE {cells[0]} IS NOT NULL AND NOT EXISTS ({parents})"
        case checks.Condition():
            return f"FROM {table} WHERE NOT ({check.sql}\n)"
        case checks.NoRows():
            return check.sql
        case checks.Totals():
            return _moved_groups(check, table, named[0], named[1:])


def column_in(columns: Sequence[Column], name: str, table: str = "The table") -> Column:
    wanted = folded(name)
    for column in columns:
        if folded(column.name) == wanted:
            return column
    raise Problem("unknown_column", f"{table} has no column named {name[:200]}.")


def spelt(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


async def _condition_columns(condition: str) -> list[str]:
    try:
        return sorted(await columns_in(condition))
    except Problem as problem:
        if problem.code != "invalid_row_filter":
            raise
        message = "A condition tests one row's own values, as in amount >= 0, with no semicolon. For more, use a query."
        raise Problem("invalid_check", message) from None


def _literal(value: Value, column: Column) -> str:
    """A number stays one: as text, 1.5 would be rounded to fit a column of integers."""
    text = spelt(value)
    if column.type not in NUMBER_TYPES:
        return literal(text)
    if not _NUMBER.fullmatch(text):
        raise Problem("invalid_check", f"{column.name} holds numbers, and {text[:50]!r} isn't one.")
    return text


def _moved_groups(check: checks.Totals, table: str, measure: Column, by: Sequence[Column]) -> str:
    """Gives each group's columns, then its sum before and after, the largest move first."""
    if measure.type not in NUMBER_TYPES:
        raise Problem("invalid_check", f"{measure.name} holds no numbers, so it has no totals.")
    keys = [f"key_{index}" for index in range(len(by))]
    cells = ", ".join(
        f"side.{quoted(each.name)} AS {key}"
        for each, key in zip([measure, *by], ["amount", *keys], strict=True)
    )
    sides = " UNION ALL ".join(
        f"SELECT {is_new} AS is_new, {cells} FROM {each} AS side"
        for is_new, each in (("false", quoted(EARLIER)), ("true", table))
    )
    sums = [
        "coalesce(sum(amount) FILTER (NOT is_new), 0) AS old_sum",
        "coalesce(sum(amount) FILTER (is_new), 0) AS new_sum",
        "bool_and(is_new) AS is_new_group",
    ]
    # Whole numbers on both sides keep a decimal's comparison exact.
    share = Fraction(str(check.max_change_percent)).limit_denominator(10**6) / 100
    moved = f"abs(new_sum - old_sum) * {share.denominator} > abs(old_sum) * {share.numerator}"
    if measure.type is ColumnType.FLOAT:
        # The same floats, added in another order, differ in their last digits.
        moved = f"({moved} AND abs(new_sum - old_sum) > abs(old_sum) * 1e-9 OR NOT isfinite(new_sum))"
    shown = [f"sums.{key} AS {quoted(each.name)}" for each, key in zip(by, keys, strict=True)]
    shown += [f"sums.old_sum AS {quoted(f'{measure.name} before')}"]
    shown += [f"sums.new_sum AS {quoted(f'{measure.name} after')}"]
    return (
        f"SELECT {', '.join(shown)} FROM (SELECT {', '.join([*keys, *sums])} FROM ({sides}) GROUP BY ALL) AS sums"
        f" WHERE {moved}{' AND NOT is_new_group' * check.allow_new_groups}"
        " ORDER BY abs(sums.new_sum - sums.old_sum) DESC, 1"
    )
