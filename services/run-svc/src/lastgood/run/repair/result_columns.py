"""A repair keeps the result's columns. Only the expected ones are named: a pivot makes names of cells."""

from collections.abc import Sequence

from lastgood.run.repair.words import mentions
from lastgood.tables.columns import Column


def column_fault(expected: Sequence[Column], actual: Sequence[Column]) -> str | None:
    types = {column.name: column.type for column in actual}
    for column in expected:
        if column.name not in types:
            return f"{column.name} is missing"
        if types[column.name] is not column.type:
            return f"{column.name} is {types[column.name]}, and must be {column.type}"
    if len(actual) > len(expected):
        return "it has more of them"
    return None if list(actual) == list(expected) else "they are in another order"


def column_fault_after_edit(
    expected: Sequence[Column], actual: Sequence[Column], edited_code: str
) -> str | None:
    """An edit may have been meant to change the columns, but not to lose one that it still names."""
    names = {column.name for column in actual}
    lost = [each.name for each in expected if each.name not in names and mentions(edited_code, each.name)]
    return f"{lost[0]} is missing" if lost and len(actual) < len(expected) else None
