"""What is built on a table shows its rows with the builder's rights, and so past the reader's row filter.

Whatever would begin that is refused until someone confirms it. A KPI shows no rows, nor does a pipeline but
through its targets.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from lastgood.assets.schemas import Asset, AssetKind
from lastgood.catalog import access, lineage
from lastgood.catalog.storage import assets, grants, memberships, users
from lastgood.chassis.db.database import IDS, Reader, Row
from lastgood.chassis.errors import Conflict
from lastgood.chassis.identity import Role

CONFIRM = "To go ahead, confirm that they may see them (showFilteredRows)."

_GRANTS = grants.select().where(grants.c.asset_id.in_(IDS))
_FILTERED = _GRANTS.where(grants.c.row_filter.is_not(None))
_MEMBERS = memberships.select().where(memberships.c.workspace_id.in_(IDS))
_ADMINS = sa.select(users.c.id).where(users.c.id.in_(IDS), users.c.role == Role.ADMIN)


@dataclass(frozen=True, order=True)
class Bypass:
    """A pair of grants. One confirmation covers everyone who has both."""

    table_id: str
    filtered_for: str
    shown_id: str
    shown_to: str


@asynccontextmanager
async def refusing(
    db: Reader, user_id: str, table_ids: Collection[str], *, confirmed: bool = False, advice: str = CONFIRM
) -> AsyncIterator[None]:
    """Around a change, by this person, that could show more of these tables or filter them."""
    before = set() if confirmed else await _bypasses(db, table_ids)
    yield
    if begun := set() if confirmed else await _bypasses(db, table_ids) - before:
        raise Conflict("row_filter_bypassed", f"{await _explained(db, user_id, min(begun))} {advice}")


async def tables_behind(db: Reader, asset_ids: Collection[str]) -> set[str]:
    """With the assets themselves."""
    return {*asset_ids, *(edge.input_id for edge in await lineage.upstream(db, asset_ids))}


async def tables_filtered_in(db: Reader, organization_id: str) -> set[str]:
    found = sa.select(grants.c.asset_id).join(assets).where(assets.c.organization_id == organization_id)
    return set(await db.values(found.where(grants.c.row_filter.is_not(None))))


async def _bypasses(db: Reader, table_ids: Collection[str]) -> set[Bypass]:
    filtered = await db.among(_FILTERED, table_ids)
    if not filtered:
        return set()
    graph = await lineage.downstream(db, {each.asset_id for each in filtered})
    found = {each.id: each for each in graph.assets}
    readers, granted = defaultdict(list), defaultdict(list)
    for edge in graph.edges:
        readers[edge.input_id].append(found[edge.reader_id])
    for each in await db.among(_GRANTS, found):
        granted[each.grantee_id].append(each)
    # A workspace stands for those who will join it.
    grantees_of = defaultdict(set, {each: {each} for each in granted})
    for each in await db.among(_MEMBERS, granted):
        grantees_of[each.user_id].add(each.workspace_id)
    admins, bypasses = set(await db.values(_ADMINS.params(ids=list(grantees_of)))), set[Bypass]()
    for holder in grantees_of.keys() - admins:
        held = defaultdict(list)
        for each in (each for grantee in grantees_of[holder] for each in granted[grantee]):
            held[each.asset_id].append(each)
        for table in (found[id_] for id_, own in held.items() if _is_filtered(own)):
            bypasses.update(
                Bypass(table.id, own.grantee_id, shown.asset_id, shown.grantee_id)
                for shown in _showing(table, holder, readers, held)
                for own in held[table.id]
            )
    return bypasses


def _showing(
    table: Asset, holder: str, readers: Mapping[str, list[Asset]], held: Mapping[str, list[Row]]
) -> Iterator[Row]:
    """The holder's grants that show this table's rows. What they own, or have a filter on, is judged by itself."""
    if table.owner_id == holder:
        return
    # The table's own tile is read through the filter.
    pending = [each for each in readers.get(table.id, ()) if each.kind is not AssetKind.DASHBOARD]
    seen: set[str] = set()
    while pending:
        reader = pending.pop()
        own = held.get(reader.id, [])
        if not (
            reader.id in seen
            or reader.kind is AssetKind.KPI
            or reader.owner_id == holder
            or _is_filtered(own)
        ):
            seen.add(reader.id)
            pending += readers.get(reader.id, ())
            yield from [] if reader.kind is AssetKind.PIPELINE else own


def _is_filtered(held: Collection[Row]) -> bool:
    return bool(held) and all(each.row_filter is not None for each in held)


async def _explained(db: Reader, user_id: str, bypass: Bypass) -> str:
    """Only someone who may share the table is shown its filter."""
    own = await access.by_ids(db, user_id, [bypass.table_id, bypass.shown_id])
    shown = own[bypass.shown_id].asset.name if bypass.shown_id in own else "Something that you can't open"
    if bypass.table_id not in own or not own[bypass.table_id].can_edit:
        return f"{shown} would show rows that a reader's row filter hides."
    which = access.GRANTS.where(
        grants.c.asset_id == bypass.table_id, grants.c.grantee_id == bypass.filtered_for
    )
    grant, table = await db.one(which), own[bypass.table_id].asset.name
    return f"{shown} would show rows of {table} that the row filter of {grant.grantee_name} hides: {grant.row_filter}."
