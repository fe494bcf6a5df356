"""A destination: its tables, deliveries and connection, and the way to one from a table."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api.destinations import Destination, DestinationTable
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.errors import NotFound
from lastgood.chassis.schemas import Page, Shape
from lastgood.web.pages.forms import Base, Check, Text
from lastgood.web.visits import SignedIn, Visit

router = APIRouter(prefix="/destinations")

OFFERED_OF_EACH_KIND = 20
_DELIVERED_KINDS = [kind for kind in AssetKind if kind.is_table or kind is AssetKind.KPI]


class Named(Shape):
    id: str
    name: str


@router.get("/new")
async def new_form(visit: Visit, table: str = "") -> Response:
    """With a table, it also offers the destinations that there are."""
    visit.person.require_creator()
    return visit.show(
        "destinations/new.html",
        workspaces=await visit.workspaces(),
        table=await _table(visit, table) if table else None,
        destinations=await visit.items(Destination, "/destinations") if table else [],
    )


@router.post("")
async def create(
    visit: Visit, name: Text = "", kind: Text = "", url: Text = "", workspace: Text = "", table: Text = ""
) -> Response:
    new = {"name": name, "kind": kind, "url": url, "workspaceId": workspace or None}
    made = await visit.submit(
        Destination, "POST", "/destinations", new | {"tables": [table] if table else []}
    )
    return visit.go(f"/destinations/{made.id}" + ("" if table else "/tables"), "Connected")


@router.get("/{destination_id}")
async def details(destination_id: str, visit: Visit) -> Response:
    destination, tables = await asyncio.gather(
        visit.get(Destination, f"/destinations/{destination_id}"),
        visit.panel(Page[DestinationTable], f"/destinations/{destination_id}/tables"),
    )
    return visit.show("destinations/details.html", asset=destination, tables=tables)


@router.get("/{destination_id}/tables")
async def offer_tables(destination_id: str, visit: Visit, search: str = "") -> Response:
    destination = await visit.get(Destination, f"/destinations/{destination_id}")
    limit = OFFERED_OF_EACH_KIND + len(destination.tables)
    found = await asyncio.gather(
        *(visit.panel(Page[Named], f"/{kind}s", search=search, limit=limit) for kind in _DELIVERED_KINDS)
    )
    return visit.show("destinations/tables.html", asset=destination, found=found, search=search)


@router.post("/{destination_id}/tables")
async def choose_table(destination_id: str, visit: Visit, table: Text, remove: Check = False) -> Response:
    path = f"/destinations/{destination_id}"
    destination = await visit.get(Destination, path)
    tables = [each for each in destination.tables if each != table] + ([] if remove else [table])
    await visit.send("PATCH", path, {"tables": tables, "baseVersion": destination.base_version})
    return visit.go(path, "Removed. Its rows stay there" if remove else "Added")


@router.post("/{destination_id}/deliver")
async def deliver(destination_id: str, visit: Visit, full: Check = False) -> Response:
    await visit.send("POST", f"/destinations/{destination_id}/deliver", {"full": full})
    return visit.go(f"/destinations/{destination_id}")


@router.get("/{destination_id}/connection")
async def connection(destination_id: str, visit: Visit) -> Response:
    destination = await visit.get(Destination, f"/destinations/{destination_id}")
    return visit.show("destinations/connection.html", asset=destination)


@router.post("/{destination_id}/connection")
async def reconnect(
    destination_id: str,
    visit: Visit,
    kind: Text = "",
    url: Text = "",
    error_tables: Check = False,
    base: Base = None,
) -> Response:
    changes = {"kind": kind, "url": url or None, "errorTables": error_tables, "baseVersion": base}
    await visit.send("PATCH", f"/destinations/{destination_id}", changes)
    return visit.go(f"/destinations/{destination_id}/connection", "Saved")


async def _table(visit: SignedIn, table_id: str) -> Named:
    for kind in _DELIVERED_KINDS:
        if table_id.startswith(f"{kind.id_prefix}_") and table_id.isidentifier():
            return await visit.get(Named, kind.path(table_id))
    raise NotFound("table")
