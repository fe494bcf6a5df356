"""Which of the tables behind a KPI its `maxChangePercent` guards, and why not the others."""

from lastgood.chassis.assets import Access, AssetKind
from lastgood.chassis.context import Context
from lastgood.chassis.identity import Person
from lastgood.chassis.shapes import Shape
from lastgood.tables.built import graph
from lastgood.tables.built.lifecycle import Opened


class GuardedInput(Shape):
    id: str
    kind: AssetKind
    name: str
    guarded: bool
    reason: str | None
    """Why it is unguarded."""


class Guarding(Shape):
    max_change_percent: float | None = None
    guarded_inputs: list[GuardedInput] = []
    """With a `maxChangePercent`: the sources and targets behind it that you can open."""
    hidden_unguarded: int = 0


async def guarding_of(context: Context, person: Person, kpi: Opened) -> Guarding:
    if (limit := kpi.row.definition.get("maxChangePercent")) is None:
        return Guarding()
    async with context.db.read() as db:
        tables = sorted(
            each for each in await graph.upstream_of(db, [kpi.id]) if not AssetKind.of(each).is_built
        )
    owners = await context.catalog.accesses(kpi.access.asset.owner_id, tables)
    openable = await context.catalog.accesses(person.id, tables)
    reasons = {each: _why_unguarded(each, owners.get(each)) for each in tables}
    return Guarding(
        max_change_percent=limit,
        guarded_inputs=[
            GuardedInput(**dict(openable[each].asset), guarded=reason is None, reason=reason)
            for each, reason in reasons.items()
            if each in openable
        ],
        hidden_unguarded=sum(1 for each, reason in reasons.items() if reason and each not in openable),
    )


def _why_unguarded(table_id: str, owners: Access | None) -> str | None:
    if AssetKind.of(table_id) is not AssetKind.SOURCE:
        return "A pipeline writes it, and a KPI guards only sources, through views."
    return None if owners and owners.can_edit else "The KPI's owner can't edit it."
