"""The rules for what caused a derived table's candidate, and for holding one cause only once."""

from collections.abc import Mapping

from lastgood.tables.findings import Finding
from lastgood.tables.profiles.task import CODES
from lastgood.tables.provenance import Accepted, Provenance
from lastgood.tables.publishing.models import Input

_ROW_LOSS = {"would_empty", "row_drop"}
# What was released above, and what it can look like below. Any other reason, such as rows in quarantine, arises anew
# in each table.
_PASSED_ON = (
    (_ROW_LOSS, _ROW_LOSS),
    (_ROW_LOSS | CODES, CODES),
    *(({code}, {code}) for code in ("breaking_change", "columns_shifted")),
)


def reads_other_tables(before: Provenance, after: Provenance) -> bool:
    return {each.id for each in before.inputs} != {each.id for each in after.inputs}


def changed_inputs(before: Provenance, after: Provenance, inputs: Mapping[str, Input]) -> list[Input]:
    return [inputs[each.id] for each in after.inputs if each not in before.inputs and each.id in inputs]


def accepted_above(changed: list[Input]) -> Accepted:
    """What was let through with every one of the inputs that changed. A rollback lets anything through."""
    released = [each.accepted for each in changed if not each.accepted.is_rollback]
    if not released:
        return Accepted(is_rollback=bool(changed))
    return Accepted(
        codes=[code for code in released[0].codes if all(code in each.codes for each in released)],
        views=[view for view in released[0].views if all(view in each.views for each in released)],
        checks={rule: min(each.checks.get(rule, 0) for each in released) for rule in released[0].checks},
    )


def was_seen(reason: Finding, accepted: Accepted) -> bool:
    """A view that loses its rows was seen through the KPIs that it moved."""
    is_same = any(
        reason.code in below and not above.isdisjoint(accepted.codes) for above, below in _PASSED_ON
    )
    return accepted.is_rollback or is_same or (reason.code in _ROW_LOSS and reason.table_id in accepted.views)
