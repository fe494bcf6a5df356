"""Finds the assets that a person can open: by id, by name, or a page at a time."""

import base64
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from lastgood.catalog.rights import Grant, Holder, access_to, still_holds
from lastgood.catalog.storage import assets, grants, memberships, organizations, users
from lastgood.chassis.assets import Access, Asset, Level, ListQuestion, NamesQuestion, Reliance
from lastgood.chassis.database import Reader
from lastgood.chassis.errors import Conflict, NotFound, Problem
from lastgood.chassis.identity import Role
from lastgood.chassis.shapes import Page, page_of

_EVEN_DELETED = sa.select(assets, users.c.name.label("owner_name")).join(
    users, users.c.id == assets.c.owner_id
)
ASSETS = _EVEN_DELETED.where(~assets.c.deleted)


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


async def holder_of(db: Reader, user_id: str) -> Holder | None:
    """Read afresh for each question, so that a changed role or a removed person counts at once."""
    row = await db.first(
        sa.select(users.c.organization_id, users.c.role).where(users.c.id == user_id, users.c.active)
    )
    return Holder(user_id, row.organization_id, Role(row.role)) if row else None


async def by_ids(db: Reader, user_id: str, ids: Collection[str]) -> dict[str, Access]:
    return {
        access.asset.id: access for access in await _openable(db, user_id, ASSETS.where(assets.c.id.in_(ids)))
    }


async def lapsed(db: Reader, reliances: Sequence[Reliance]) -> list[Reliance]:
    held: dict[tuple[str, str], Access] = {}
    for user_id in {each.user_id for each in reliances}:
        ids = [each.asset_id for each in reliances if each.user_id == user_id]
        for access in await _openable(db, user_id, _EVEN_DELETED.where(assets.c.id.in_(ids))):
            held[user_id, access.asset.id] = access
    return [each for each in reliances if not still_holds(each, held.get((each.user_id, each.asset_id)))]


async def describe(db: Reader, ids: Collection[str]) -> dict[str, Asset]:
    return {row.id: Asset.model_validate(row) for row in await db.all(ASSETS.where(assets.c.id.in_(ids)))}


async def open_asset(db: Reader, user_id: str, asset_id: str) -> Access:
    if access := (await by_ids(db, user_id, [asset_id])).get(asset_id):
        return access
    raise NotFound("asset")


async def by_names(db: Reader, question: NamesQuestion) -> dict[str, Access]:
    """A name means the table in the given workspace (else the default one), or the only one elsewhere."""
    named = ASSETS.where(assets.c.table_name.in_([fold(name) for name in question.names]))
    candidates = await _openable(db, question.user_id, named)
    found = {}
    for name in question.names:
        matches = [access for access in candidates if fold(access.asset.name) == fold(name)]
        if len(matches) > 1:
            home = question.workspace_id or await default_workspace(db, matches[0].asset.organization_id)
            matches = [access for access in matches if access.asset.workspace_id == home]
            if not matches:
                raise Conflict(
                    "ambiguous_table", f"Several workspaces have a table named {name}. Choose a workspace."
                )
        if matches:
            found[name] = matches[0]
    return found


async def page(db: Reader, question: ListQuestion) -> Page[Access]:
    query = ASSETS.where(assets.c.kind.in_(question.kinds))
    if question.workspace_id:
        query = query.where(assets.c.workspace_id == question.workspace_id)
    if question.search:
        query = query.where(assets.c.folded_name.contains(fold(question.search), autoescape=True))
    if question.cursor:
        query = query.where(sa.tuple_(assets.c.folded_name, assets.c.id) > _position(question.cursor))
    query = query.order_by(assets.c.folded_name, assets.c.id).limit(question.limit + 1)
    return page_of(await _openable(db, question.user_id, query), question.limit, _cursor)


async def default_workspace(db: Reader, organization_id: str) -> str:
    query = sa.select(organizations.c.default_workspace_id).where(organizations.c.id == organization_id)
    return str(await db.value(query))


async def _openable(db: Reader, user_id: str, query: sa.Select[*tuple[object, ...]]) -> list[Access]:
    holder = await holder_of(db, user_id)
    if holder is None:
        return []
    workspaces = sa.select(memberships.c.workspace_id).where(memberships.c.user_id == user_id)
    theirs = (grants.c.grantee_id == user_id) | grants.c.grantee_id.in_(workspaces)
    query = query.where(assets.c.organization_id == holder.organization_id)
    if holder.role is not Role.ADMIN:
        query = query.where(
            (assets.c.owner_id == user_id) | assets.c.id.in_(sa.select(grants.c.asset_id).where(theirs))
        )
    found = [Asset.model_validate(row) for row in await db.all(query)]
    held = defaultdict(list)
    if holder.role is not Role.ADMIN and (
        shared := [asset.id for asset in found if asset.owner_id != user_id]
    ):
        for row in await db.all(grants.select().where(theirs, grants.c.asset_id.in_(shared))):
            held[row.asset_id].append(Grant(Level(row.level), row.row_filter))
    return [access for asset in found if (access := access_to(asset, holder, held[asset.id]))]


def _cursor(access: Access) -> str:
    return base64.urlsafe_b64encode(f"{fold(access.asset.name)}\n{access.asset.id}".encode()).decode()


def _position(cursor: str) -> tuple[str, str]:
    try:
        name, asset_id = base64.urlsafe_b64decode(cursor).decode().replace("\0", "").split("\n")
    except ValueError:
        raise Problem("invalid_cursor", "The cursor isn't one that this list gave out.") from None
    return name, asset_id
