"""What connectors and destinations share: the list of their jobs, and each job's error log."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api.connectors import LoggedError
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.errors import NotFound
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Page
from lastgood.web.visits import Visit

router = APIRouter()

PAGE_SIZE = 50


def _add_pages(kind: AssetKind, one: str, many: str) -> None:
    page = f"{kind.path('{asset_id}')}/{many}"

    @router.get(page)
    async def history(asset_id: str, visit: Visit, cursor: str = "") -> Response:
        asset, jobs, names = await asyncio.gather(
            visit.asset(kind, asset_id),
            visit.get(Page[Job], f"{kind.path(asset_id)}/jobs", cursor=cursor, limit=PAGE_SIZE),
            visit.names(),
        )
        return visit.show(f"{kind}s/{many}.html", asset=asset, jobs=jobs, names=names)

    @router.get(f"{page}/{{job_id}}")
    async def one_job(asset_id: str, job_id: str, visit: Visit, cursor: str = "") -> Response:
        asset, job, errors = await asyncio.gather(
            visit.asset(kind, asset_id),
            visit.get(Job, f"/jobs/{job_id}"),
            visit.panel(Page[LoggedError], f"/jobs/{job_id}/errors", cursor=cursor, limit=PAGE_SIZE),
        )
        if job.asset_id != asset_id:
            raise NotFound(one)
        return visit.show(f"{kind}s/{one}.html", asset=asset, job=job, errors=errors)

    @router.get(f"{page}/{{job_id}}/errors.csv")
    async def download_errors(job_id: str, visit: Visit) -> Response:
        return await visit.gateway.download(visit.request, visit.person, f"/jobs/{job_id}/errors.csv")


_add_pages(AssetKind.CONNECTOR, "sync", "syncs")
_add_pages(AssetKind.DESTINATION, "delivery", "deliveries")
