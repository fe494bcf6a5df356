"""A dashboard or a monitor has no data of its own. It is as good as the worst that it shows, or fails to show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lastgood.api.receipts import Trust
from lastgood.assets.catalog import Catalog
from lastgood.assets.schemas import Access
from lastgood.chassis.identity import Person
from lastgood.tables.derived.lifecycle import Lifecycle, Opened
from lastgood.view.receipts import trust
from lastgood.view.receipts.trust import Finding


@dataclass(frozen=True)
class Showing:
    parts: list[Access]
    """In order, each with the reader's own access, or else with that of the owner."""
    openable: set[str]
    """Those that the reader can open without it."""
    gaps: Trust
    """Why the others aren't shown, and which are cut short by the owner's row filter."""

    def trust(self, of_parts: Iterable[Trust]) -> Trust:
        return trust.combined(cause for each in (self.gaps, *of_parts) for cause in each.causes)


async def showings(
    catalog: Catalog, lifecycle: Lifecycle, person: Person, opened: Sequence[Opened]
) -> dict[str, Showing]:
    held = await catalog.accesses_of(
        (holder, each.inputs.values())
        for each in opened
        for holder in (person.id, each.access.asset.owner_id)
    )
    reached = {each.id: held[each.access.asset.owner_id] | held[person.id] for each in opened}
    known = {id_: access for accesses in reached.values() for id_, access in accesses.items()}
    live = {each.id for each in await lifecycle.open_all(list(known.values()))}
    closed = {
        each.id: [id_ for id_ in each.inputs.values() if id_ not in reached[each.id]] for each in opened
    }
    deleted, deactivated = known.keys() - live, set[str]()
    if unseen := {id_ for ids in closed.values() for id_ in ids}:
        deleted |= unseen - (await catalog.describe(unseen)).keys()
        owners = await catalog.contacts({each.access.asset.owner_id for each in opened})
        deactivated = {id_ for id_, owner in owners.items() if not owner.active}
    found = {}
    for each in opened:
        why_closed = "owner_deactivated" if each.access.asset.owner_id in deactivated else "part_closed"
        gaps = {
            id_: Finding("part_deleted" if id_ in deleted else why_closed, each.id)
            for id_ in each.inputs.values()
            if id_ in deleted or id_ in closed[each.id]
        }
        parts = [reached[each.id][id_] for id_ in each.inputs.values() if id_ not in gaps]
        cut = {one.asset.id: one for one in parts if not (one.is_whole or one.asset.id in held[person.id])}
        lacking = [*gaps.values(), *(Finding("row_filtered", id_) for id_ in cut)]
        found[each.id] = Showing(
            parts=parts,
            openable=set(held[person.id]),
            gaps=trust.judge(lacking, cut | {each.id: each.access}),
        )
    return found
