"""A pipeline: making one, its graph, its SQL and its runs. And the tables that pipelines write."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api import pipelines
from lastgood.api.freshness import Freshness
from lastgood.api.pipelines import Pipeline, TargetTable
from lastgood.api.views import Rows
from lastgood.chassis.errors import NotFound
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Page
from lastgood.web.display.pipelines import editor_path, picture_of, starter_ir
from lastgood.web.pages.forms import Check, Text
from lastgood.web.pages.query import table_list
from lastgood.web.visits import SignedIn, Visit

router = APIRouter()

EDITOR = "/data/flow-pipelines/{pipeline_id}/edit"
RUNS_PER_PAGE = 20

# A quick run is over before its page shows.
_BRIEFLY = 1


@router.get("/pipelines/new")
async def new_form(visit: Visit) -> Response:
    visit.person.require_creator()
    tables, workspaces = await asyncio.gather(table_list(visit, limit=1000), visit.workspaces())
    return visit.show("pipelines/new.html", tables=tables, workspaces=workspaces)


@router.post("/pipelines")
async def create(
    visit: Visit, name: Text = "", table: Text = "", target: Text = "", workspace: Text = ""
) -> Response:
    panels = await table_list(visit, limit=1000)
    chosen = next((each for panel in panels if panel for each in panel.items if each.id == table), None)
    if chosen is None:
        raise NotFound("table")
    body = {
        "name": name,
        "ir": starter_ir(chosen.name, chosen.columns, target.strip()),
        "workspaceId": workspace or None,
    }
    return visit.go(editor_path((await visit.submit(Pipeline, "POST", "/pipelines", body)).id) + "/ir")


def _lead_to(tab: str) -> None:
    @router.get("/pipelines/{pipeline_id}" + tab)
    async def to_the_editor(pipeline_id: str, visit: Visit) -> Response:
        return visit.go(f"{editor_path(pipeline_id)}{tab}?{visit.request.url.query}".rstrip("?"))


for _tab in ("", "/ir", "/sql", "/runs", "/errors"):
    _lead_to(_tab)


@router.get(EDITOR)
async def visual(pipeline_id: str, visit: Visit) -> Response:
    pipeline = await visit.get(Pipeline, f"/pipelines/{pipeline_id}")
    return visit.show("pipelines/visual.html", asset=pipeline, picture=picture_of(pipeline))


@router.get(f"{EDITOR}/sql")
async def sql_preview(pipeline_id: str, visit: Visit) -> Response:
    path = f"/pipelines/{pipeline_id}"
    pipeline, check = await asyncio.gather(
        visit.get(Pipeline, path), visit.panel(pipelines.Check, f"{path}/sql")
    )
    return visit.show("pipelines/sql.html", asset=pipeline, check=check)


@router.post("/pipelines/{pipeline_id}/run")
async def run(pipeline_id: str, visit: Visit, replay: Text = "", forget: Check = False) -> Response:
    wanted = {"replayRunId": replay or None, "forgetMissedFiles": forget}
    job = await visit.start("POST", f"/pipelines/{pipeline_id}/run", wanted, wait_seconds=_BRIEFLY)
    return await visit.after(job, editor_path(pipeline_id) + (f"/runs/{job.id}" if replay else ""))


@router.post("/pipelines/{pipeline_id}/run-on-change")
async def run_on_change(pipeline_id: str, visit: Visit, on: Check = False) -> Response:
    await visit.send("PATCH", f"/pipelines/{pipeline_id}", {"runOnChange": on})
    return visit.go(f"/pipelines/{pipeline_id}/schedule", "Saved")


@router.get(f"{EDITOR}/runs")
async def runs(pipeline_id: str, visit: Visit, cursor: str = "") -> Response:
    path = f"/pipelines/{pipeline_id}"
    pipeline, jobs, names = await asyncio.gather(
        visit.get(Pipeline, path),
        visit.get(Page[Job], f"{path}/runs", cursor=cursor, limit=RUNS_PER_PAGE),
        visit.names(),
    )
    return visit.show("pipelines/runs.html", asset=pipeline, jobs=jobs, names=names)


@router.get(f"{EDITOR}/runs/{{run_id}}")
async def run_page(pipeline_id: str, run_id: str, visit: Visit) -> Response:
    pipeline, job, names = await asyncio.gather(
        visit.get(Pipeline, f"/pipelines/{pipeline_id}"), run_of(visit, pipeline_id, run_id), visit.names()
    )
    tab = f"{editor_path(pipeline_id)}/runs"
    return visit.show("pipelines/run.html", asset=pipeline, job=job, names=names, path=tab)


async def run_of(visit: SignedIn, pipeline_id: str, run_id: str) -> Job:
    job = await visit.get(Job, f"/jobs/{run_id}")
    if job.asset_id != pipeline_id:
        raise NotFound("run")
    return job


@router.get("/targets/{target_id}")
async def target_page(target_id: str, visit: Visit) -> Response:
    target, rows, freshness = await asyncio.gather(
        visit.get(TargetTable, f"/targets/{target_id}"),
        visit.panel(Rows, f"/tables/{target_id}/preview"),
        visit.panel(Freshness, f"/targets/{target_id}/freshness"),
    )
    return visit.show("targets/data.html", asset=target, preview=rows, freshness=freshness)
