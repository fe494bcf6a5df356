"""Why a change is held. A reason quotes values only to someone who can read every row that they came from."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from lastgood.api.gate import Hold, KpiChange, Reason
from lastgood.assets.catalog import Catalog
from lastgood.assets.context import Context
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.errors import Unavailable
from lastgood.tables.findings import Finding
from lastgood.tables.publishing.reviews.sights import Sight
from lastgood.tables.sql.binding import current_versions
from lastgood.tables.withholding import Made, withheld


async def hold_for(context: Context, sight: Sight) -> Hold:
    verdict = sight.hold.change.verdict
    names = await kpi_names(context.catalog, sight, {each.id: each for each in verdict.kpis})
    seen = sorted((each for each in verdict.kpis if each.id in names), key=lambda each: not each.moved)
    moves = [
        Reason(code="kpi_moved", message=each.sentence(names[each.id]), table_id=verdict.guarded[each.id])
        for each in seen
        if each.moved
    ]
    unseen = verdict.model_copy(
        update={"reasons": [], "kpis": [each for each in verdict.kpis if each.id not in names]}
    ).for_anyone()
    whole = await _read_whole(context, sight)
    closed = {*verdict.other_sheets} - {*sight.tables}
    found = [
        each.for_outsiders() if each.table_id in closed else _shown(id_, each, whole)
        for id_, each in by_id(verdict.reasons).items()
    ]
    return Hold(
        reasons=[*moves, *found, *unseen.reasons],
        kpis=[KpiChange(**dict(each), name=names[each.id]) for each in seen],
        hidden_kpis=unseen.hidden_kpis,
        decision=sight.hold.decision,
    )


def by_id(findings: Sequence[Finding]) -> dict[str, Finding]:
    """They are numbered within each table, so an id tells nothing of the others."""
    found, counts = dict[str, Finding](), Counter[str]()
    for each in findings:
        counts[each.table_id] += 1
        found[f"{each.table_id}-{counts[each.table_id]}"] = each
    return found


async def kpi_names(catalog: Catalog, sight: Sight, kpis: Mapping[str, Made]) -> dict[str, str]:
    """By id, of those whose values this person may see."""
    openable = await catalog.accesses(sight.user_id, kpis)
    closed = await withheld(catalog, {id_: kpis[id_] for id_ in openable})
    # An admin can read every table, and so can decide on the KPIs of someone who has left.
    return {
        kpi_id: access.asset.name
        for kpi_id, access in openable.items()
        if (sight.shows_candidates and kpi_id not in closed)
        or (access.manages and access.asset.owner_id != sight.user_id)
    }


def _shown(reason_id: str, finding: Finding, whole: Collection[str]) -> Reason:
    may_quote = all(each in whole for each in _tables_of(finding))
    reason = finding.with_values() if may_quote else finding.for_anyone()
    return reason.model_copy(update={"id": reason_id, "has_rows": finding.rows is not None})


def _tables_of(finding: Finding) -> set[str]:
    return {finding.table_id, *(finding.rows.others.values() if finding.rows else ())}


async def _read_whole(context: Context, sight: Sight) -> set[str]:
    """The tables behind the reasons of which this person can read every row."""
    others = {id_ for each in sight.hold.change.verdict.reasons for id_ in _tables_of(each)} - {*sight.sides}
    openable = await context.catalog.accesses(sight.user_id, others)
    whole = {id_ for id_, access in openable.items() if access.is_whole}
    whole -= await _withheld_tables(context, [id_ for id_ in whole if AssetKind.of(id_).is_derived])
    return whole | {id_ for id_ in sight.sides if sight.reads_all_of(id_)}


async def _withheld_tables(context: Context, table_ids: Sequence[str]) -> set[str]:
    """If their service is down they count as withheld, so that the hold can still be read and decided."""
    try:
        current = await current_versions(context.peers, table_ids)
    except Unavailable:
        return set(table_ids)
    return await withheld(context.catalog, {id_: each.provenance for id_, each in current.items()})
