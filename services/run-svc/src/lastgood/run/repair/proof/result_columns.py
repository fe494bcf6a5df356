"""A repair keeps the result's columns. Only the expected ones are named: a pivot makes names of cells."""

from collections.abc import Sequence

from lastgood.reader.columns import Column
from lastgood.run.repair.proof.words import mentions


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
    expected: Sequence[Column], actual: Sequence[Column], good_code: str, edited_code: str
) -> str | None:
    """The columns may differ only as the edit asked: one that it took out may go, and one that it names may come."""
    given = {column.name: column for column in actual}
    kept = [
        each for each in expected if each.name in given or not _taken_out(each.name, good_code, edited_code)
    ]
    if fault := column_fault(kept, [given[each.name] for each in kept if each.name in given]):
        return fault
    unasked = [each for each in {*actual} - {*expected} if not mentions(edited_code, each.name)]
    return "it has one that the edited code doesn't name" if unasked else None


def _taken_out(name: str, good_code: str, edited_code: str) -> bool:
    return not mentions(edited_code, name) and bool(mentions(good_code, name) or "*" not in edited_code)
