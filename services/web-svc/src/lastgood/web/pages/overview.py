"""The pages that look across assets: what needs attention, the Library and the Data Audit."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.chassis.assets import AssetKind
from lastgood.web.visits import SignedIn, Visit

router = APIRouter()

PAGE_SIZE = 50
HOLDS_SHOWN = 8


@router.get("/")
async def attention(visit: Visit) -> Response:
    reviews, cards, kpis, notes, failed, sources, projects, pipelines = await asyncio.gather(
        visit.panel("/holds", limit=HOLDS_SHOWN),
        visit.panel("/inbox", limit=3),
        visit.panel("/kpis", limit=200),
        visit.panel("/audit", limit=10),
        visit.panel("/audit/failed-loads", limit=10),
        visit.panel("/sources", limit=1),
        visit.panel("/projects", limit=200),
        visit.panel("/pipelines", limit=200),
    )
    return visit.show(
        "attention.html",
        reviews=reviews,
        cards=cards,
        kpis=kpis,
        notes=notes,
        failed=failed,
        sources=sources,
        projects=projects,
        pipelines=pipelines,
    )


@router.get("/library")
async def library(
    visit: Visit, search: str = "", workspace: str = "", kind: str = "", cursor: str = ""
) -> Response:
    return await _library(visit, search, workspace, kind, cursor)


@router.get("/dashboards")
async def dashboards(visit: Visit) -> Response:
    return await _library(visit, kind=AssetKind.DASHBOARD)


@router.get("/audit")
async def audit(visit: Visit, cursor: str = "") -> Response:
    return visit.show("audit.html", notes=await visit.panel("/audit", cursor=cursor, limit=PAGE_SIZE))


async def _library(
    visit: SignedIn, search: str = "", workspace: str = "", kind: str = "", cursor: str = ""
) -> Response:
    kinds = [each for each in AssetKind if each == kind] or list(AssetKind)
    query = {"search": search, "workspaceId": workspace, "cursor": cursor, "limit": PAGE_SIZE}
    workspaces = await visit.items("/workspaces")
    shelves = dict(
        zip(kinds, await asyncio.gather(*(visit.panel(f"/{each}s", **query) for each in kinds)), strict=True)
    )
    without_receipts = filter(None, map(shelves.get, (AssetKind.DASHBOARD, AssetKind.PROJECT)))
    return visit.show(
        "library.html",
        reviews=await visit.panel("/holds", limit=HOLDS_SHOWN) if not (kind or search) else None,
        shelves=shelves,
        trust=await visit.trust_of([each for shelf in without_receipts for each in shelf["items"]]),
        workspaces=workspaces,
        search=search,
        workspace=workspace,
        kind=kind,
    )
