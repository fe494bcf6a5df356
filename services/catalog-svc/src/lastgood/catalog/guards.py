"""Which KPIs guard a table. It is kept here so that a table with none needn't ask view, and so that a load can't
slip through while the event about a new guard is on its way."""

from collections.abc import Collection

import sqlalchemy as sa

from lastgood.assets.schemas import Asset, AssetKind, Graph
from lastgood.catalog import access, lineage
from lastgood.catalog.storage import assets
from lastgood.chassis.db.database import Reader, Transaction
from lastgood.events.contracts import AssetChanged


async def begin(tx: Transaction, kpi_id: str, revision: int) -> None:
    """View calls this before it commits that revision."""
    await tx.lock(kpi_id)
    unless_later = sa.func.coalesce(assets.c.guards_from, 0) < revision
    await tx.run(assets.update().where(assets.c.id == kpi_id, unless_later).values(guards_from=revision))


async def follow(tx: Transaction, event: AssetChanged) -> None:
    """Only an event of a later revision than the guard's ends it."""
    if event.guards:
        await begin(tx, event.asset_id, event.revision)
    else:
        ended = assets.update().where(assets.c.id == event.asset_id, assets.c.guards_from < event.revision)
        await tx.run(ended.values(guards_from=None))


async def of_tables(db: Reader, table_ids: Collection[str]) -> dict[str, list[Asset]]:
    below = await lineage.edges_below(db, table_ids)
    if not any(AssetKind.of(each.reader_id) is AssetKind.KPI for each in below):
        return {}
    graph = await lineage.graph_of(db, table_ids, below)
    kpi_ids = [each.id for each in graph.assets if each.kind is AssetKind.KPI]
    guards = set(
        await db.values(sa.select(assets.c.id).where(assets.c.id.in_(kpi_ids), assets.c.guards_from > 0))
    )
    kpis = [each for each in graph.assets if each.id in guards]
    held = await access.of_people(db, {each.owner_id: table_ids for each in kpis}, even_deactivated=True)
    found = {}
    for table_id in table_ids if kpis else ():
        reached = _through_views(graph, table_id)
        editors = {
            owner for owner, theirs in held.items() if table_id in theirs and theirs[table_id].can_edit
        }
        found[table_id] = [each for each in kpis if each.id in reached and each.owner_id in editors]
    return found


async def kept_by(db: Reader, owner_id: str) -> dict[str, list[Asset]]:
    """This person's KPIs, by each table that they guard."""
    kpi_ids = await db.values(
        sa.select(assets.c.id).where(assets.c.owner_id == owner_id, assets.c.guards_from > 0)
    )
    behind = {each.input_id for each in await lineage.upstream(db, kpi_ids)}
    found = await of_tables(db, [each for each in behind if AssetKind.of(each).is_table])
    return {
        table_id: [each for each in kpis if each.owner_id == owner_id] for table_id, kpis in found.items()
    }


def _through_views(graph: Graph, table_id: str) -> set[str]:
    reached, newest = set[str](), {table_id}
    while newest:
        reached |= newest
        readers = {each.reader_id for each in graph.edges if each.input_id in newest}
        newest = {each for each in readers - reached if AssetKind.of(each).is_built}
    return reached
