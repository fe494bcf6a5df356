"""A connector: its details panel, tables, syncs and connection."""

import asyncio
from collections.abc import Mapping

from fastapi import APIRouter, Response

from lastgood.api.connectors import Connector, FoundTable
from lastgood.chassis.errors import NotFound
from lastgood.chassis.schemas import Page
from lastgood.web.display.column_uses import USES, as_choice, uses_of
from lastgood.web.display.cursors import likely_cursor
from lastgood.web.display.rendering import counted
from lastgood.web.pages.forms import Base, Check, Choices, Text
from lastgood.web.visits import SignedIn, Visit

router = APIRouter(prefix="/connectors")

PAGE_SIZE = 50


@router.get("/new")
async def new_form(visit: Visit) -> Response:
    visit.person.require_creator()
    return visit.show("connectors/new.html", workspaces=await visit.workspaces())


@router.post("")
async def create(
    visit: Visit, name: Text = "", kind: Text = "", url: Text = "", workspace: Text = ""
) -> Response:
    made = await visit.submit(
        Connector,
        "POST",
        "/connectors",
        {"name": name, "kind": kind, "url": url, "workspaceId": workspace or None},
    )
    return visit.go(f"/connectors/{made.id}/tables", "Connected")


@router.get("/{connector_id}")
async def details(connector_id: str, visit: Visit) -> Response:
    return visit.show(
        "connectors/details.html", asset=await visit.get(Connector, f"/connectors/{connector_id}")
    )


@router.post("/{connector_id}/sync")
async def sync(
    connector_id: str, visit: Visit, full: Check = False, without: Text = "", accepting: Text = ""
) -> Response:
    if accepting:
        await _choose(visit, connector_id, accepting, {"acceptRowPolicy": True})
    if without:
        await _remove(visit, connector_id, without)
    await visit.send("POST", f"/connectors/{connector_id}/sync", {"full": full})
    return visit.go(f"/connectors/{connector_id}")


@router.get("/{connector_id}/tables")
async def tables(connector_id: str, visit: Visit, search: str = "") -> Response:
    connector, found = await asyncio.gather(
        visit.get(Connector, f"/connectors/{connector_id}"),
        visit.panel(Page[FoundTable], f"/connectors/{connector_id}/available-tables"),
    )
    present = {each.name: each for each in found.items} if found else {}
    chosen = {each.name for each in connector.tables}
    others = [
        each for name, each in present.items() if name not in chosen and search.casefold() in name.casefold()
    ]
    return visit.show(
        "connectors/tables.html",
        asset=connector,
        found=found,
        present=present,
        others=others[:PAGE_SIZE],
        unlisted=max(0, len(others) - PAGE_SIZE),
        search=search,
        likely_cursor=likely_cursor,
    )


@router.post("/{connector_id}/tables")
async def choose_table(
    connector_id: str,
    visit: Visit,
    name: Text,
    source_name: Text = "",
    load_type: Text = "full",
    key: Text = "",
    cursor: Text = "",
    look_back: Text = "",
    accept_row_policy: Check = False,
    file_column: Text = "",
    keep_copies: Check = False,
    keep_deleted: Text = "",
    compare_every: Text = "",
    change_log: Check = False,
    base: Base = None,
    remove: Check = False,
) -> Response:
    if remove:
        await _remove(visit, connector_id, name)
        return visit.go(f"/connectors/{connector_id}/tables", "Removed")
    choice = {
        "as": source_name.strip() or None,
        "loadType": load_type,
        "key": [each.strip() for each in key.split(",") if each.strip()] or None,
        "cursor": cursor or None,
        "acceptRowPolicy": accept_row_policy,
        "fileColumn": file_column.strip() or None,
        "keepCopies": keep_copies,
        "keepDeleted": keep_deleted or None,
        "compareEverySeconds": compare_every or None,
        "changeLog": change_log,
        **({"lookBack": look_back} if look_back else {}),
    }
    await _choose(visit, connector_id, name, choice, base)
    return visit.go(f"/connectors/{connector_id}/tables", "Saved")


@router.get("/{connector_id}/tables/columns")
async def columns(connector_id: str, visit: Visit, name: str = "") -> Response:
    connector, found = await asyncio.gather(
        visit.get(Connector, f"/connectors/{connector_id}"),
        visit.get(Page[FoundTable], f"/connectors/{connector_id}/available-tables"),
    )
    table = next((each for each in found.items if each.name == name and each.columns), None)
    if table is None:
        raise NotFound("table")
    chosen = next((each for each in connector.tables if each.name == name), None)
    return visit.show(
        "connectors/columns.html",
        asset=connector,
        table=table,
        is_synced=chosen is not None,
        uses=USES,
        used=uses_of(table, chosen),
    )


@router.post("/{connector_id}/tables/columns")
async def choose_columns(
    connector_id: str, visit: Visit, name: Text, use: Choices, base: Base = None
) -> Response:
    await _choose(visit, connector_id, name, as_choice(use), base)
    return visit.go(f"/connectors/{connector_id}/tables", "Saved")


@router.get("/{connector_id}/connection")
async def connection(connector_id: str, visit: Visit) -> Response:
    return visit.show(
        "connectors/connection.html", asset=await visit.get(Connector, f"/connectors/{connector_id}")
    )


@router.post("/{connector_id}/connection")
async def reconnect(connector_id: str, visit: Visit, url: Text = "", base: Base = None) -> Response:
    await visit.send("PATCH", f"/connectors/{connector_id}", {"url": url, "baseVersion": base})
    return visit.go(f"/connectors/{connector_id}/connection", "Connected and saved")


@router.get("/{connector_id}/destination")
async def destination(connector_id: str, visit: Visit) -> Response:
    return visit.show(
        "connectors/destination.html", asset=await visit.get(Connector, f"/connectors/{connector_id}")
    )


@router.post("/{connector_id}/destination")
async def set_destination(
    connector_id: str,
    visit: Visit,
    kind: Text = "",
    url: Text = "",
    error_tables: Check = False,
    base: Base = None,
    remove: Check = False,
) -> Response:
    wanted = None if remove else {"kind": kind, "url": url or None, "errorTables": error_tables}
    await visit.send("PATCH", f"/connectors/{connector_id}", {"destination": wanted, "baseVersion": base})
    return visit.go(f"/connectors/{connector_id}/destination", "Its tables stay there" if remove else "Saved")


@router.post("/{connector_id}/deliver")
async def deliver(connector_id: str, visit: Visit) -> Response:
    await visit.send("POST", f"/connectors/{connector_id}/deliver")
    return visit.go(f"/connectors/{connector_id}")


@router.post("/{connector_id}/test")
async def test_connection(connector_id: str, visit: Visit) -> Response:
    found = await visit.submit(Page[FoundTable], "GET", f"/connectors/{connector_id}/available-tables")
    return visit.go(
        f"/connectors/{connector_id}/connection",
        f"Connected. It has {counted(len(found.items), 'table')}.",
    )


async def _choose(
    visit: SignedIn, connector_id: str, table: str, changes: Mapping[str, object], base: int | None = None
) -> None:
    connector = await visit.get(Connector, f"/connectors/{connector_id}")
    tables = {each.name: each.model_dump(mode="json", exclude={"source_id"}) for each in connector.tables}
    tables.setdefault(table, {"name": table}).update(changes)
    await visit.send(
        "PATCH", f"/connectors/{connector_id}", {"tables": list(tables.values()), "baseVersion": base}
    )


async def _remove(visit: SignedIn, connector_id: str, table: str) -> None:
    await visit.send("DELETE", f"/connectors/{connector_id}/tables/{table}")
