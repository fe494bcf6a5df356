"""What every kind of asset has: lineage, sharing, a name and an owner, and deletion."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api.assets import Dependents, Grant, Lineage
from lastgood.api.destinations import Destination
from lastgood.api.receipts import Trust
from lastgood.api.sign_offs import SignOff
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.errors import NotFound
from lastgood.chassis.schemas import Page
from lastgood.web.display.lineage import failing, picture_of
from lastgood.web.pages.forms import Check, Text
from lastgood.web.visits import Visit


async def _failing_destinations(visit: Visit, graph: Lineage) -> dict[str, Trust]:
    """A destination has no receipt."""
    paths = [each.kind.path(each.id) for each in graph.nodes if each.kind is AssetKind.DESTINATION]
    found = await asyncio.gather(*(visit.panel(Destination, path) for path in paths))
    return {each.id: failing(each) for each in found if each and each.is_failing}


def _routes(kind: AssetKind) -> APIRouter:
    collection = f"{kind}s"
    routes = APIRouter(prefix=f"/{collection}/{{asset_id}}")

    @routes.get("/lineage")
    async def lineage(asset_id: str, visit: Visit) -> Response:
        asset, graph = await asyncio.gather(
            visit.asset(kind, asset_id), visit.get(Lineage, f"/assets/{asset_id}/lineage")
        )
        trust = {**await visit.trust_of(graph.nodes), **await _failing_destinations(visit, graph)}
        troubles = {cause.message: cause for each in trust.values() for cause in each.causes}
        return visit.show(
            "asset_lineage.html",
            asset=asset,
            picture=picture_of(graph, trust, asset_id),
            troubles=list(troubles.values()),
        )

    @routes.get("/settings")
    async def settings(asset_id: str, visit: Visit) -> Response:
        asset, grants, people, workspaces = await asyncio.gather(
            visit.asset(kind, asset_id),
            visit.get(Page[Grant], f"/assets/{asset_id}/grants"),
            visit.people(),
            visit.workspaces(),
        )
        return visit.show(
            "asset_settings.html", asset=asset, grants=grants.items, people=people, workspaces=workspaces
        )

    @routes.post("/settings")
    async def change(
        asset_id: str,
        visit: Visit,
        name: Text = "",
        owner: Text = "",
        workspace: Text = "",
        show_filtered_rows: Check = False,
    ) -> Response:
        changes = {"name": name, "ownerId": owner or None, "workspaceId": workspace or None}
        await visit.send(
            "PATCH", f"/{collection}/{asset_id}", changes | {"showFilteredRows": show_filtered_rows}
        )
        # Whoever handed it over may no longer be able to open it.
        still_theirs = await visit.panel(Page[Grant], f"/assets/{asset_id}/grants")
        return visit.go(f"/{collection}/{asset_id}/settings" if still_theirs else "/library", "Saved")

    @routes.post("/grants")
    async def share(
        asset_id: str,
        visit: Visit,
        grantee: Text,
        level: Text,
        row_filter: Text = "",
        all_rows: Check = False,
        show_filtered_rows: Check = False,
    ) -> Response:
        rows = {"rowFilter": row_filter or None} if row_filter or all_rows else {}
        wanted = {"level": level, "showFilteredRows": show_filtered_rows, **rows}
        await visit.send("PUT", f"/assets/{asset_id}/grants/{grantee}", wanted)
        return visit.go(f"/{collection}/{asset_id}/settings", "Shared")

    @routes.get("/grants/{grantee}/delete")
    async def before_unsharing(asset_id: str, grantee: str, visit: Visit) -> Response:
        asset, grants, dependents = await asyncio.gather(
            visit.asset(kind, asset_id),
            visit.get(Page[Grant], f"/assets/{asset_id}/grants"),
            visit.get(Dependents, f"/assets/{asset_id}/grants/{grantee}/dependents"),
        )
        for grant in (each for each in grants.items if each.grantee_id == grantee):
            return visit.show("removals/grant.html", asset=asset, grant=grant, dependents=dependents)
        raise NotFound("grant")

    @routes.post("/grants/{grantee}/delete")
    async def unshare(asset_id: str, grantee: str, visit: Visit) -> Response:
        await visit.send("DELETE", f"/assets/{asset_id}/grants/{grantee}")
        return visit.go(f"/{collection}/{asset_id}/settings", "Access removed")

    @routes.get("/delete")
    async def before_deleting(asset_id: str, visit: Visit) -> Response:
        asset, dependents, sign_offs = await asyncio.gather(
            visit.asset(kind, asset_id),
            visit.get(Dependents, f"/assets/{asset_id}/dependents"),
            visit.panel(Page[SignOff], "/sign-offs", keeps=asset_id, limit=20),
        )
        return visit.show(
            "removals/asset.html", asset=asset, kind=kind, dependents=dependents, sign_offs=sign_offs
        )

    @routes.post("/delete")
    async def delete(asset_id: str, visit: Visit) -> Response:
        await visit.send("DELETE", f"/{collection}/{asset_id}")
        return visit.go("/library", "Deleted")

    return routes


# Not `include_router`, which would build every route again at each start.
router = APIRouter()
for _kind in AssetKind:
    router.routes.extend(_routes(_kind).routes)
