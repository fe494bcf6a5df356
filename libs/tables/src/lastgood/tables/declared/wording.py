"""A check and its result in words, for someone who can read every row that it reads, and for anyone else."""

from collections.abc import Sequence

from lastgood.api import checks
from lastgood.api.checks import Check, CheckState
from lastgood.chassis.numbers import written
from lastgood.chassis.words import counted
from lastgood.tables.declared.models import Result, SavedCheck
from lastgood.tables.declared.queries import spelt

_LISTED = 8


def rule(check: Check) -> str:
    match check:
        case checks.AcceptedValues():
            return f"{check.column} is one of {_listed([spelt(each) for each in check.values])}"
        case checks.Relationship():
            return f"every {check.column} is in {check.table}.{check.to_column}"
        case checks.Condition():
            return _cut(check.sql, 200)
        case checks.NoRows():
            return f"{_cut(check.sql, 200)} gives no rows"
    return rule_for_anyone(check)


def rule_for_anyone(check: Check) -> str:
    """It quotes no value and no SQL, and names no other table."""
    match check:
        case checks.Unique():
            return f"{_listed(check.columns)} {'are unique together' if check.columns[1:] else 'is unique'}"
        case checks.NotNull():
            return f"{check.column} is never empty"
        case checks.AcceptedValues():
            return f"{check.column} has only accepted values"
        case checks.Relationship():
            return f"every {check.column} is in a related table"
        case checks.Condition():
            return "each row meets a condition"
        case checks.NoRows():
            return "a query gives no rows"
        case checks.Totals():
            each = f" for each {_listed(check.by)}" if check.by else ""
            return f"the sum of {check.measure}{each} moves at most {written(check.max_change_percent)}%"


def reason_for_anyone(check: Check, result: Result) -> str:
    title = f"“{check.name or rule_for_anyone(check)}”"
    if result.error:
        return f"The check {title} has failed: it could not be run, because {result.error}."
    return f"It fails the check {title}."


def reason(check: Check, result: Result) -> str:
    title = f"“{check.name}” ({rule(check)})" if check.name else f"“{rule(check)}”"
    if result.error:
        return f"The check {title} has failed: it could not be run, because {result.error}."
    return f"{_failing(check, result)} the check {title}. {result.example or ''}".strip()


def standing(saved: SavedCheck, *, is_hidden: bool) -> str:
    """How it went on the current version, and what follows from that."""
    check, result = saved.definition, saved.result
    if result is None:
        return "It has not been tried on the present rows. It runs as soon as it can."
    if result.is_outdated:
        return "Another table that it reads has changed, so it is being tried again."
    if result.state is CheckState.PASSED:
        is_totals = isinstance(check, checks.Totals)
        return (
            "The next version is compared with the present rows." if is_totals else "The present rows pass."
        )
    if result.error:
        found = f"It could not be run, because {result.error}. That counts as failing."
    elif is_hidden:
        found = "The present rows fail it."
    else:
        found = f"{_failing(check, result)} it now. {result.example or ''}".strip()
    if check.severity == "warn" or (isinstance(check, checks.Totals) and not result.error):
        return f"{found} Receipts are suspected until it passes."
    unless = "if other rows fail" if result.is_released else "unless it passes"
    return f"{found} Receipts are suspected, and the next version is held {unless}."


def _failing(check: Check, result: Result) -> str:
    noun = "total" if isinstance(check, checks.Totals) else "row"
    return f"{counted(result.rows, noun)} {'fails' if result.rows == 1 else 'fail'}"


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if items[_LISTED:] else ""
    return ", ".join(_cut(each, 60) for each in items[:_LISTED]) + more


def _cut(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
