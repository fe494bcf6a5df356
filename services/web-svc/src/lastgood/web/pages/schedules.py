"""The Schedule tab of a connector, a view, a KPI, a project or a pipeline."""

import asyncio
from functools import cache
from zoneinfo import available_timezones

from fastapi import APIRouter, Response

from lastgood.api.schedules import Schedule, Tick
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.schemas import Page
from lastgood.web.pages.forms import Base, Check, Text
from lastgood.web.visits import Visit

router = APIRouter()


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))


def _add_routes(kind: AssetKind) -> None:
    @router.get(kind.path("{asset_id}") + "/schedule")
    async def schedule_tab(asset_id: str, visit: Visit) -> Response:
        asset, schedules = await asyncio.gather(
            visit.asset(kind, asset_id), visit.panel(Page[Schedule], "/schedules", assetId=asset_id)
        )
        ids = [each.id for each in schedules.items] if schedules else []
        ticks = await asyncio.gather(*(visit.items(Tick, f"/schedules/{each}/ticks") for each in ids))
        return visit.show(
            "asset_schedule.html",
            asset=asset,
            schedules=schedules,
            ticks=dict(zip(ids, ticks, strict=True)),
            zones=_zones(),
        )


for _kind in AssetKind:
    if _kind.can_be_scheduled:
        _add_routes(_kind)


@router.post("/schedules")
async def create(
    visit: Visit, asset: Text, every: Text = "", cron: Text = "", timezone: Text = ""
) -> Response:
    made = await visit.submit(
        Schedule, "POST", "/schedules", {"assetId": asset, **_when(every, cron, timezone)}
    )
    return visit.go(_tab_of(made), "Scheduled")


@router.post("/schedules/{schedule_id}")
async def change(
    schedule_id: str, visit: Visit, every: Text = "", cron: Text = "", timezone: Text = "", base: Base = None
) -> Response:
    changes = {**_when(every, cron, timezone), "baseVersion": base}
    changed = await visit.submit(Schedule, "PATCH", f"/schedules/{schedule_id}", changes)
    return visit.go(_tab_of(changed), "Saved")


@router.post("/schedules/{schedule_id}/switch")
async def switch(schedule_id: str, visit: Visit, on: Check = False) -> Response:
    changed = await visit.submit(Schedule, "PATCH", f"/schedules/{schedule_id}", {"enabled": on})
    return visit.go(_tab_of(changed), "Switched on" if on else "Switched off")


@router.post("/schedules/{schedule_id}/delete")
async def delete(schedule_id: str, visit: Visit) -> Response:
    schedule = await visit.get(Schedule, f"/schedules/{schedule_id}")
    await visit.send("DELETE", f"/schedules/{schedule_id}")
    return visit.go(_tab_of(schedule), "Deleted")


def _when(every: str, cron: str, timezone: str) -> dict[str, str | None]:
    return {"everySeconds": every} if every else {"cron": cron, "timezone": timezone or None}


def _tab_of(schedule: Schedule) -> str:
    return f"{AssetKind.of(schedule.asset_id).path(schedule.asset_id)}/schedule"
