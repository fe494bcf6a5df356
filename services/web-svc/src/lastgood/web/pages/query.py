"""The query box, and a table's download."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Response

from lastgood.api.pipelines import TargetTable
from lastgood.api.sources import Source
from lastgood.api.views import Result, View
from lastgood.chassis.errors import Problem
from lastgood.chassis.schemas import Page
from lastgood.web.pages.forms import Text
from lastgood.web.visits import Missing, SignedIn, Visit

router = APIRouter()

ROWS_SHOWN = 500


@router.get("/query")
async def query_box(visit: Visit, table: str = "") -> Response:
    name = '"' + table.replace('"', '""') + '"'
    return await _show(visit, f"select *\nfrom {name}\nlimit 100" if table else "", "")


@router.post("/query")
async def run_query(visit: Visit, sql: Text = "", workspace: Text = "") -> Response:
    try:
        result = await visit.submit(Result, "POST", "/query", {"sql": sql, "workspaceId": workspace or None})
    except Problem as problem:
        return await _show(visit, sql, workspace, error=problem)
    return await _show(visit, sql, workspace, result=result)


@router.get("/tables/{table_id}/download")
async def download(table_id: str, visit: Visit) -> Response:
    path = f"/tables/{table_id}/download"
    return await visit.gateway.download(visit.request, visit.person, path, visit.request.url.query)


async def table_list(
    visit: SignedIn, limit: int = 50
) -> Sequence[Page[Source] | Page[View] | Page[TargetTable] | Missing]:
    return await asyncio.gather(
        visit.panel(Page[Source], "/sources", limit=limit),
        visit.panel(Page[View], "/views", limit=limit),
        visit.panel(Page[TargetTable], "/targets", limit=limit),
    )


async def _show(
    visit: SignedIn, sql: str, workspace: str, result: Result | None = None, error: Problem | None = None
) -> Response:
    return visit.show(
        "query.html",
        error.status if error else 200,
        sql=sql,
        result=result,
        error=error,
        rows_shown=ROWS_SHOWN,
        tables=await table_list(visit),
        workspace=workspace,
        workspaces=await visit.workspaces(),
    )
