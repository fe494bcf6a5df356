"""Projects, their steps and their runs."""

from typing import Annotated

from fastapi import Query

from lastgood.api.projects import Project, Step
from lastgood.assets.job_routes import Wait, answer, history
from lastgood.assets.routing import Ctx, Listing
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.http.downloads import CsvDownload, blocks_of
from lastgood.chassis.http.routing import Caller, Once, Paging, api_router, part
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Name, Page
from lastgood.run.failing_filter import only_troubled
from lastgood.run.projects.editing import Editing
from lastgood.run.projects.lookup import Lookup
from lastgood.run.projects.offers import Offers
from lastgood.run.projects.schemas import Approval, NewProject, NewStep, ProjectChanges, Restore, StepEdit
from lastgood.run.projects.step_views import StepViews
from lastgood.run.starting import Starting
from lastgood.tables.derived.lifecycle import Lifecycle

router = api_router("Projects")

Assets = Annotated[Lifecycle, part(Lifecycle)]
Reading = Annotated[Lookup, part(Lookup)]
Writing = Annotated[Editing, part(Editing)]
Viewing = Annotated[StepViews, part(StepViews)]
Deciding = Annotated[Offers, part(Offers)]


@router.post("/projects", status_code=201)
async def create_project(new: NewProject, person: Caller, editing: Writing, once: Once) -> Project:
    """Saves it without running it."""
    return await editing.create(person, new, once)


@router.get("/projects")
async def list_projects(
    person: Caller, lookup: Reading, listing: Listing, context: Ctx, stopped: bool = False
) -> Page[Project]:
    """With `stopped`, only those that are."""
    question = listing.of([AssetKind.PROJECT])
    return await lookup.page(person, await only_troubled(context, person, question) if stopped else question)


@router.get("/projects/{project_id}")
async def get_project(project_id: str, person: Caller, lookup: Reading) -> Project:
    return await lookup.get(person, project_id)


@router.patch("/projects/{project_id}")
async def change_project(
    project_id: str, changes: ProjectChanges, person: Caller, editing: Writing, once: Once
) -> Project:
    """Applies from the next run."""
    return await editing.change(person, project_id, changes, once)


@router.delete("/projects/{project_id}", status_code=204)
async def delete_project(project_id: str, person: Caller, assets: Assets, once: Once) -> None:
    await assets.delete(person, project_id, AssetKind.PROJECT, once)


@router.post("/projects/{project_id}/runs", status_code=202)
async def run_project(
    project_id: str,
    person: Caller,
    starting: Annotated[Starting, part(Starting)],
    context: Ctx,
    once: Once,
    wait: Wait = 0,
) -> Job:
    """A run by token follows `onStepFailure`. `result.steps` has each step's status, also while it runs."""
    return await answer(context, await starting.run(person, project_id, AssetKind.PROJECT, once), wait)


@router.get("/projects/{project_id}/runs")
async def list_project_runs(
    project_id: str, person: Caller, assets: Assets, context: Ctx, window: Paging
) -> Page[Job]:
    """Newest first."""
    await assets.open(person, project_id, AssetKind.PROJECT)
    return await history(context, project_id, window)


@router.get("/projects/{project_id}/steps/{name}")
async def get_step(
    project_id: str,
    name: Name,
    person: Caller,
    steps: Viewing,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Step:
    """Its code, and its last good result."""
    return await steps.get(person, project_id, name, limit)


@router.put("/projects/{project_id}/steps/{name}")
async def put_step(
    project_id: str, name: Name, step: StepEdit, person: Caller, editing: Writing, once: Once
) -> Project:
    """Replace the step of this name, or add it at the end."""
    new = NewStep(name=name, **step.model_dump(exclude_unset=True, exclude={"base_version"}))
    return await editing.put_step(person, project_id, new, step.base_version, once)


@router.delete("/projects/{project_id}/steps/{name}", status_code=204)
async def delete_step(project_id: str, name: Name, person: Caller, editing: Writing, once: Once) -> None:
    await editing.remove_step(person, project_id, name, once)


@router.get("/projects/{project_id}/steps/{name}/download", response_class=CsvDownload, status_code=200)
async def download_step(project_id: str, name: Name, person: Caller, steps: Viewing) -> CsvDownload:
    """Its last good result, as CSV. Needs Download tables."""
    name, file = await steps.download(person, project_id, name)
    return CsvDownload(blocks_of(file), name)


@router.post("/projects/{project_id}/steps/{name}/restore")
async def restore_step(
    project_id: str, name: Name, wanted: Restore, person: Caller, editing: Writing, once: Once
) -> Project:
    """Save an earlier version of its code as the newest."""
    return await editing.restore(person, project_id, name, wanted, once)


@router.post("/projects/{project_id}/steps/{name}/offer/approve", status_code=202)
async def approve_repair(
    project_id: str,
    name: Name,
    approval: Approval,
    person: Caller,
    offers: Deciding,
    context: Ctx,
    once: Once,
    wait: Wait = 0,
) -> Job:
    """Keep the offered repair, labelled unverified, and run the failed steps and their dependants."""
    return await answer(
        context, await offers.approve(person, project_id, name, approval.offer_id, once), wait
    )


@router.delete("/projects/{project_id}/steps/{name}/offer", status_code=204)
async def discard_repair(project_id: str, name: Name, person: Caller, offers: Deciding, once: Once) -> None:
    await offers.discard(person, project_id, name, once)
