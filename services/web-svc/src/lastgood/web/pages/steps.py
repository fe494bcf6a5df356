"""A project's step: its results, its code, its history, and a repair that waits for approval."""

import asyncio
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from lastgood.api.assets import Dependents
from lastgood.api.projects import Project, Step
from lastgood.chassis.errors import Conflict, Problem
from lastgood.web.display.charts import chart_of
from lastgood.web.display.steps import step_path
from lastgood.web.pages.forms import Base, Check, Choices, Text, lines
from lastgood.web.pages.projects import start_run
from lastgood.web.pages.query import table_list
from lastgood.web.visits import SignedIn, Visit, from_script

router = APIRouter(prefix="/projects/{project_id}")

ROWS_SHOWN = 100


@dataclass(frozen=True)
class Draft:
    """What the editor holds."""

    kind: str
    code: str
    inputs: list[str]
    table: str = ""
    then_run: bool = False
    base: int | None = 0
    """The version of the code that it started from. A new step has none."""
    base_table: str = ""


def _draft(
    inputs: Choices,
    kind: Text = "sql",
    code: Text = "",
    table: Text = "",
    run: Check = False,
    base: Base = None,
    base_table: Text = "",
) -> Draft:
    return Draft(
        kind, lines(code), list(dict.fromkeys(filter(None, inputs))), table.strip(), run, base, base_table
    )


Typed = Annotated[Draft, Depends(_draft)]


@router.get("/new-step")
async def new_form(project_id: str, visit: Visit) -> Response:
    return await _new_form(visit, project_id, "", Draft("sql", "", []))


@router.post("/new-step")
async def add(project_id: str, visit: Visit, draft: Typed, name: Text = "") -> Response:
    try:
        _check_new_name(name.strip(), await visit.get(Project, f"/projects/{project_id}"))
        return await _save(visit, project_id, name.strip(), draft)
    except Problem as problem:
        if from_script(visit.request):
            raise
        return await _new_form(visit, project_id, name, draft, problem)


@router.get("/steps/{name}")
async def results(project_id: str, name: str, visit: Visit) -> Response:
    project, step = await _step(visit, project_id, name, ROWS_SHOWN)
    chart = chart_of(step) if step.rows and not step.truncated else None
    return visit.show(
        "projects/step_results.html",
        asset=project,
        step=step,
        path=step_path(project_id, step.name),
        chart=chart,
    )


@router.get("/steps/{name}/code")
async def editor(project_id: str, name: str, visit: Visit) -> Response:
    return await _editor(visit, project_id, name)


@router.post("/steps/{name}/code")
async def save(project_id: str, name: str, visit: Visit, draft: Typed) -> Response:
    try:
        return await _save(visit, project_id, name, draft)
    except Problem as problem:
        if from_script(visit.request):
            raise
        return await _editor(visit, project_id, name, draft, problem)


@router.get("/steps/{name}/history")
async def history(project_id: str, name: str, visit: Visit) -> Response:
    project, step = await _step(visit, project_id, name)
    return visit.show(
        "projects/step_history.html",
        asset=project,
        step=step,
        path=f"{step_path(project_id, step.name)}/history",
    )


@router.get("/steps/{name}/download")
async def download(project_id: str, name: str, visit: Visit) -> Response:
    return await visit.gateway.download(visit.request, visit.person, f"{_route(project_id, name)}/download")


@router.post("/steps/{name}/restore")
async def restore(
    project_id: str, name: str, visit: Visit, version: Annotated[int, Form()], base: Base = None
) -> Response:
    await visit.send("POST", f"{_route(project_id, name)}/restore", {"version": version, "baseVersion": base})
    return visit.go(f"{step_path(project_id, name)}/history", f"Version {version} is restored")


@router.post("/steps/{name}/approve")
async def approve(project_id: str, name: str, visit: Visit, offer: Text) -> Response:
    job = await start_run(visit, project_id, f"steps/{name}/offer/approve", {"offerId": offer})
    return await visit.after(job, step_path(project_id, name), "Approved")


@router.post("/steps/{name}/discard")
async def discard(project_id: str, name: str, visit: Visit) -> Response:
    await visit.send("DELETE", f"{_route(project_id, name)}/offer")
    return visit.go(step_path(project_id, name), "Discarded")


@router.get("/steps/{name}/delete")
async def before_deleting(project_id: str, name: str, visit: Visit) -> Response:
    project, step = await asyncio.gather(
        visit.get(Project, f"/projects/{project_id}"), visit.get(Step, _route(project_id, name))
    )
    dependents = (
        await visit.panel(Dependents, f"/assets/{step.table_id}/dependents") if step.table_id else None
    )
    readers = [each.name for each in project.steps if step.name in each.after]
    return visit.show("removals/step.html", asset=project, step=step, dependents=dependents, readers=readers)


@router.post("/steps/{name}/delete")
async def delete(project_id: str, name: str, visit: Visit) -> Response:
    await visit.send("DELETE", _route(project_id, name))
    return visit.go(f"/projects/{project_id}", "Deleted")


def _route(project_id: str, name: str) -> str:
    """Under /api/v1. The gateway quotes it."""
    return f"/projects/{project_id}/steps/{name}"


def _check_new_name(name: str, project: Project) -> None:
    """The name goes into an address, and a PUT to a name that is taken would replace that step."""
    if name in ("", ".", "..") or "/" in name:
        raise Problem("invalid_name", "A step needs a name. It can't hold a slash, or be only dots.")
    if any(step.name.lower() == name.lower() for step in project.steps):
        raise Conflict("name_taken", f"This project already has a step called {name}.")


async def _save(visit: SignedIn, project_id: str, name: str, draft: Draft) -> Response:
    inputs = draft.inputs if draft.inputs and draft.kind != "sql" else None
    table = draft.table if draft.table and draft.kind != "commentary" else None
    body = {"kind": draft.kind, "code": draft.code, "inputs": inputs, "baseVersion": draft.base}
    # The table is no part of a version of the code, so one that was left alone here must stay as it is there.
    if table != (draft.base_table or None):
        body["table"] = table
    await visit.send("PUT", _route(project_id, name), body)
    if draft.then_run:
        return await visit.after(await start_run(visit, project_id), step_path(project_id, name), "Saved")
    return visit.go(f"{step_path(project_id, name)}/code", "Saved")


async def _step(visit: SignedIn, project_id: str, name: str, rows: int = 1) -> tuple[Project, Step]:
    return await asyncio.gather(
        visit.get(Project, f"/projects/{project_id}"), visit.get(Step, _route(project_id, name), limit=rows)
    )


async def _new_form(
    visit: SignedIn, project_id: str, name: str, draft: Draft, error: Problem | None = None
) -> Response:
    project, tables = await asyncio.gather(visit.get(Project, f"/projects/{project_id}"), table_list(visit))
    status = error.status if error else 200
    return visit.show(
        "projects/step_new.html", status, asset=project, name=name, draft=draft, tables=tables, error=error
    )


async def _editor(
    visit: SignedIn, project_id: str, name: str, draft: Draft | None = None, error: Problem | None = None
) -> Response:
    (project, step), tables = await asyncio.gather(_step(visit, project_id, name), table_list(visit))
    table = step.table or ""
    draft = draft or Draft(
        step.kind, step.code or "", step.inputs, table, base=step.base_version, base_table=table
    )
    if error and error.code == "changed_meanwhile":
        # The page shows the newer code, so they may save over it.
        draft = replace(draft, base=step.base_version)
    status = error.status if error else 200
    return visit.show(
        "projects/step_code.html",
        status,
        draft=draft,
        tables=tables,
        error=error,
        asset=project,
        step=step,
        path=f"{step_path(project_id, step.name)}/code",
    )
