"""Following and stopping a job."""

from typing import Any

from fastapi import APIRouter, Response

from lastgood.chassis.assets import AssetKind
from lastgood.web.pipelines import editor_path
from lastgood.web.visits import Visit

router = APIRouter()


@router.get("/jobs/{job_id}")
async def job_page(job_id: str, visit: Visit) -> Response:
    job = await visit.get(f"/jobs/{job_id}")
    kind = AssetKind.of(job["assetId"])
    page = kind.path(job["assetId"])
    if kind is AssetKind.PIPELINE and await visit.panel(page):
        return visit.go(f"{editor_path(job['assetId'])}/runs/{job_id}")
    reports = "syncs" if job["kind"] == "sync" else "runs" if kind is AssetKind.PROJECT else None
    if reports and await visit.panel(page):
        return visit.go(f"{page}/{reports}/{job_id}")
    # A first load that failed leaves no asset behind.
    has_page = job["finishedAt"] and await visit.panel(page)
    if has_page and job["status"] in ("completed", "completed_with_errors"):
        return visit.go(page)
    return visit.show("job.html", job=job, page=page if has_page else None)


@router.get("/jobs/{job_id}/state")
async def job_state(job_id: str, visit: Visit) -> Any:
    return await visit.get(f"/jobs/{job_id}", wait=0.4)


@router.post("/jobs/{job_id}/stop")
async def stop_job(job_id: str, visit: Visit) -> Response:
    await visit.send("POST", f"/jobs/{job_id}/stop")
    return visit.go(f"/jobs/{job_id}")
