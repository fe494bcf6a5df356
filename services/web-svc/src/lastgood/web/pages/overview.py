"""The pages that look across assets: what needs attention, the Library and the Data Audit."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.web.visits import Visit

router = APIRouter()

PAGE_SIZE = 50


@router.get("/")
async def attention(visit: Visit) -> Response:
    notes, failed, sources = await asyncio.gather(
        visit.panel("/audit", limit=10),
        visit.panel("/audit/failed-loads", limit=10),
        visit.panel("/sources", limit=1),
    )
    return visit.show("attention.html", notes=notes, failed=failed, sources=sources)


@router.get("/library")
async def library(visit: Visit, search: str = "", workspace: str = "", cursor: str = "") -> Response:
    sources, workspaces = await asyncio.gather(
        visit.panel("/sources", search=search, workspaceId=workspace, cursor=cursor, limit=PAGE_SIZE),
        visit.items("/workspaces"),
    )
    return visit.show(
        "library.html", sources=sources, workspaces=workspaces, search=search, workspace=workspace
    )


@router.get("/audit")
async def audit(visit: Visit, cursor: str = "") -> Response:
    return visit.show("audit.html", notes=await visit.panel("/audit", cursor=cursor, limit=PAGE_SIZE))
