"""Following and stopping a job."""

from typing import Any

from fastapi import APIRouter, Response

from lastgood.web.visits import Visit

router = APIRouter()

_PAGES = {"load": "/sources"}


@router.get("/jobs/{job_id}")
async def job_page(job_id: str, visit: Visit) -> Response:
    job = await visit.get(f"/jobs/{job_id}")
    if job["status"] in ("completed", "completed_with_errors"):
        return visit.go(f"{_PAGES[job['kind']]}/{job['assetId']}")
    return visit.show("job.html", job=job)


@router.get("/jobs/{job_id}/state")
async def job_state(job_id: str, visit: Visit) -> Any:
    return await visit.get(f"/jobs/{job_id}", wait=0.4)


@router.post("/jobs/{job_id}/stop")
async def stop_job(job_id: str, visit: Visit) -> Response:
    await visit.send("POST", f"/jobs/{job_id}/stop")
    return visit.go(f"/jobs/{job_id}")
