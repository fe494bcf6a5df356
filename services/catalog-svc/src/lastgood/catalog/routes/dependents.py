"""What depends on something, to be asked before it is deleted."""

from typing import Annotated

from fastapi import Query

from lastgood.api.assets import Dependents
from lastgood.assets.routing import Ctx
from lastgood.catalog import access, dependents, workspaces
from lastgood.catalog.accounts import people
from lastgood.chassis.http.routing import Admin, Caller, api_router

router = api_router("Lineage")


@router.get("/assets/{asset_id}/dependents")
async def get_asset_dependents(asset_id: str, person: Caller, context: Ctx) -> Dependents:
    """All that reads the asset, directly or not, and the tables whose checks read it."""
    async with context.db.read() as db:
        await access.open_asset(db, person.id, asset_id)
    return await dependents.of_asset(context, person, asset_id)


@router.get("/assets/{asset_id}/grants/{grantee_id}/dependents")
async def get_grant_dependents(asset_id: str, grantee_id: str, person: Caller, context: Ctx) -> Dependents:
    """What is built with access that only this grant gives, all that reads that, and the KPIs that guard through it."""
    async with context.db.read() as db:
        (await access.open_asset(db, person.id, asset_id)).require_edit()
    return await dependents.of_grants(context, person, grantee_id, asset_id=asset_id)


@router.get("/workspaces/{workspace_id}/dependents")
async def get_workspace_dependents(
    workspace_id: str,
    admin: Admin,
    context: Ctx,
    user_id: Annotated[str | None, Query(alias="userId")] = None,
) -> Dependents:
    """What rests on the grants to the workspace or, with `userId`, on that person's membership."""
    async with context.db.read() as db:
        await workspaces.get(db, admin, workspace_id)
    return await dependents.of_grants(context, admin, workspace_id, user_id=user_id)


@router.get("/users/{user_id}/dependents")
async def get_user_dependents(user_id: str, admin: Admin, context: Ctx) -> Dependents:
    """All that the person owns, and all that reads it."""
    async with context.db.read() as db:
        await people.get(db, admin.organization_id, user_id)
        return await dependents.of_owner(db, admin, user_id)
