"""Holds an append whose rows could be ones that the table has, with other values."""

from lastgood.tables.findings import Finding
from lastgood.tables.publishing.checks.case import Case


async def check(case: Case) -> list[Finding]:
    if not case.facts.may_repeat_rows:
        return []
    message = (
        "Only the first table of an outer join is new. If that is a lookup table, this would append the other's rows "
        "again: discard it, and put the table that brings the new rows first. If it does bring them, release this, "
        "and later runs won't ask."
    )
    return [case.reason("may_repeat_rows", message)]
