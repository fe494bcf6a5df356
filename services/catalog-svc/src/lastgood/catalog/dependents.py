"""What would be affected if an asset, a person or some access went. It names only what the caller can open."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from lastgood.api.assets import Dependent, Dependents
from lastgood.assets.context import Context
from lastgood.assets.owners import CheckReadings
from lastgood.assets.schemas import Access, AssetIds, AssetKind, Level, Reliance
from lastgood.catalog import access, guards, lineage
from lastgood.catalog.filter_bypasses import Change, Pair, begun_by
from lastgood.catalog.rights import Grant, access_to, still_holds
from lastgood.catalog.storage import assets, edges, grants, memberships
from lastgood.chassis.db.database import IDS, Reader
from lastgood.chassis.identity import Person

_GUARDED = sa.select(assets.c.id).where(assets.c.id.in_(IDS), assets.c.guards_from > 0)
_READINGS = (
    sa.select(edges.c.reader_id, edges.c.input_id, assets.c.owner_id)
    .join(assets, assets.c.id == edges.c.reader_id)
    .where(edges.c.input_id.in_(IDS))
)


async def of_asset(context: Context, person: Person, asset_id: str) -> Dependents:
    checked = await _check_readings(context, [asset_id])
    async with context.db.read() as db:
        return await _shown(db, person, await _with_readers(db, [asset_id]) - {asset_id}, checked)


async def of_owner(db: Reader, person: Person, owner_id: str) -> Dependents:
    owned = await db.values(sa.select(assets.c.id).where(assets.c.owner_id == owner_id, ~assets.c.deleted))
    return await _shown(db, person, await _with_readers(db, owned))


async def of_grants(
    context: Context,
    person: Person,
    grantee_id: str,
    *,
    asset_id: str | None = None,
    user_id: str | None = None,
) -> Dependents:
    """Of the grants to a person or a workspace: all of them, that on one asset, or as one member holds them."""
    async with context.db.read() as db:
        granted = await db.values(sa.select(grants.c.asset_id).where(grants.c.grantee_id == grantee_id))
    ids = [each for each in granted if asset_id in (None, each)]
    checks = await _check_readings(context, ids)
    async with context.db.read() as db:
        readings = await db.among(_READINGS, ids)
        guarding = [(kpi, id_) for id_, kpis in (await guards.of_tables(db, ids)).items() for kpi in kpis]
        owners = {each.owner_id for each in readings} | {kpi.owner_id for kpi, _ in guarding}
        owners |= {each.user_id for own in checks.values() for each in own}
        narrowed, read_only = await _lost(
            db, owners if user_id is None else owners & {user_id}, grantee_id, ids
        )
        unbuildable = {each.reader_id for each in readings if (each.owner_id, each.input_id) in narrowed}
        unguarding = {kpi.id for kpi, table_id in guarding if (kpi.owner_id, table_id) in read_only}
        checked = {
            id_ for id_, own in checks.items() for each in own if (each.user_id, each.asset_id) in narrowed
        }
        found = await _shown(db, person, await _with_readers(db, unbuildable) | unguarding, checked)
        change = (
            Change(left=[(grantee_id, user_id)])
            if user_id
            else Change(revoked={(each, grantee_id) for each in ids})
        )
        return found.model_copy(update={"bypasses": await begun_by(db, person.id, change)})


async def _check_readings(context: Context, asset_ids: Collection[str]) -> dict[str, list[Reliance]]:
    asked = AssetIds(ids=[each for each in asset_ids if AssetKind.of(each).is_table])
    found: dict[str, list[Reliance]] = {}
    for service in {kind.service for kind in AssetKind if kind.is_table} if asked.ids else ():
        found |= (await context.peers.ask(service, "/check-readings", asked, CheckReadings)).found
    return found


async def _lost(
    db: Reader, user_ids: Collection[str], grantee_id: str, ids: Collection[str]
) -> tuple[set[Pair], set[Pair]]:
    """Pairs of a person and an asset: where they would see less, and where they would be unable to edit."""
    narrowed, read_only = set(), set()
    for user_id in user_ids:
        for before, after in await _without(db, user_id, grantee_id, ids):
            if not still_holds(before.reliance(user_id), after):
                narrowed.add((user_id, before.asset.id))
            if not (after and after.can_edit):
                read_only.add((user_id, before.asset.id))
    return narrowed, read_only


async def _without(
    db: Reader, user_id: str, grantee_id: str, ids: Collection[str]
) -> list[tuple[Access, Access | None]]:
    """A person's access to each of these now, and without that grantee's grants."""
    holder = (await access.holders_of(db, [user_id], even_deactivated=True))[user_id]
    joined = sa.select(memberships.c.workspace_id).where(memberships.c.user_id == user_id)
    theirs = (grants.c.grantee_id == user_id) | grants.c.grantee_id.in_(joined)
    left = defaultdict(list)
    for each in await db.all(grants.select().where(theirs, grants.c.grantee_id != grantee_id)):
        left[each.asset_id].append(Grant(Level(each.level), each.row_filter))
    held = await access.by_ids(db, user_id, ids, even_deactivated=True)
    return [(each, access_to(each.asset, holder, left[id_])) for id_, each in held.items()]


async def _with_readers(db: Reader, ids: Collection[str]) -> set[str]:
    return {*ids, *(each.reader_id for each in await lineage.edges_below(db, ids))}


async def _shown(
    db: Reader, person: Person, ids: Collection[str], checked: Collection[str] = ()
) -> Dependents:
    live = await access.describe(db, {*ids, *checked})
    openable = await access.by_ids(db, person.id, live)
    guarded = {row.id for row in await db.among(_GUARDED, live)}
    items = [
        Dependent(**dict(live[each]), guarded=each in guarded, has_check=each in checked) for each in openable
    ]
    return Dependents(
        items=sorted(items, key=lambda each: (not each.guarded, each.name.lower(), each.id)),
        hidden=len(live) - len(items),
        hidden_guarded=len(guarded - openable.keys()),
    )
