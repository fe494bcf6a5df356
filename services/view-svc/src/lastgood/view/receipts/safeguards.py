"""The rules for saying what protects a number, and where the gaps are."""

from collections.abc import Iterator

from lastgood.api.protection import Safeguard, SafeguardKind, SafeguardState
from lastgood.assets.schemas import Access, AssetKind
from lastgood.chassis.numbers import written
from lastgood.chassis.words import counted
from lastgood.tables.upstream import TableProtection

_COLUMNS_NAMED = 5

Said = tuple[SafeguardState, str]


def of_table(access: Access, table: TableProtection) -> Iterator[Safeguard]:
    """A view has no gaps of its own: what reaches it has passed the tables above."""
    name, kind = access.asset.name, access.asset.kind
    said: dict[SafeguardKind, Said | None] = {
        "automatic": None if kind.is_built else _automatic(name, table),
        "checks": _checks(name, table)
        if table.holding_checks or table.warning_checks or not kind.is_built
        else None,
        "overdue": _stop(name, table) if table.rhythm or kind is AssetKind.SOURCE else None,
    }
    page = f"{kind.path(access.asset.id)}/guard" if access.manages else None
    return (_safeguard(each, access, words, page) for each, words in said.items() if words)


def of_kpi(access: Access, limit: float | None, *, is_failing: bool) -> Safeguard:
    page = access.asset.kind.path(access.asset.id)
    said: Said
    if limit is None:
        said, page = ("off", "It has no limit, so it can move by any amount."), f"{page}#limit"
    elif is_failing:
        said, page = (
            ("off", "It is failing, so its limit holds nothing until it builds again."),
            f"{page}/sql",
        )
    elif limit == 0:
        said = "on", "It is locked, and moves only when a person releases the change."
    else:
        said = "on", f"It moves by more than {written(limit)}% only when a person releases the change."
    return _safeguard("limit", access, said, page if access.can_edit else None)


def _automatic(name: str, table: TableProtection) -> Said:
    if not table.automatic:
        return "off", f"The automatic checks are switched off for {name}."
    if not table.loads:
        return "off", f"{name} has no history yet to compare a new load with."
    compared = (
        f"New loads of {name} are compared with its last {counted(table.loads, 'load').removeprefix('1 ')}"
    )
    if not (exempt := table.exempt_columns):
        return "on", f"{compared}."
    more = f" and {len(exempt) - _COLUMNS_NAMED:,} more" if len(exempt) > _COLUMNS_NAMED else ""
    return "partly", f"{compared}, except for {', '.join(exempt[:_COLUMNS_NAMED])}{more}."


def _checks(name: str, table: TableProtection) -> Said:
    if table.holding_checks:
        return "on", f"{name} must pass {counted(table.holding_checks, 'declared check')}."
    if table.warning_checks:
        return "partly", f"The declared checks of {name} only warn, and hold nothing."
    return "off", f"{name} has no declared checks."


def _stop(name: str, table: TableProtection) -> Said:
    if table.static:
        return "on", f"{name} is static, so nothing new is expected."
    if table.rhythm:
        return "on", f"A stop of {name} would be noticed: new rows are expected {table.rhythm.in_words()}."
    return "off", f"A stop of {name} would go unnoticed: it has no steady rhythm, and none is stated."


def _safeguard(kind: SafeguardKind, access: Access, said: Said, page: str | None) -> Safeguard:
    state, message = said
    return Safeguard(
        kind=kind,
        state=state,
        asset_id=access.asset.id,
        asset_name=access.asset.name,
        message=message,
        fix_path=None if state == "on" else page,
    )
