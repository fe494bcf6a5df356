"""A monitor and its bounds."""

from fastapi import APIRouter, Response

from lastgood.api.monitors import Monitor
from lastgood.api.views import Kpi
from lastgood.web.pages.forms import Base, Text
from lastgood.web.visits import Visit

router = APIRouter()


@router.post("/monitors")
async def create(visit: Visit, kpi: Text, name: Text = "", above: Text = "", below: Text = "") -> Response:
    await visit.send(
        "POST", "/monitors", {"name": name, "kpiId": kpi, "above": above or None, "below": below or None}
    )
    return visit.go(f"/kpis/{kpi}", "Monitor added")


@router.get("/monitors/{monitor_id}")
async def monitor_page(monitor_id: str, visit: Visit) -> Response:
    monitor = await visit.get(Monitor, f"/monitors/{monitor_id}")
    return visit.show(
        "monitors/bounds.html", asset=monitor, kpi=await visit.panel(Kpi, f"/kpis/{monitor.kpi_id}")
    )


@router.post("/monitors/{monitor_id}")
async def set_bounds(
    monitor_id: str, visit: Visit, above: Text = "", below: Text = "", base: Base = None
) -> Response:
    changes = {"above": above or None, "below": below or None, "baseVersion": base}
    await visit.send("PATCH", f"/monitors/{monitor_id}", changes)
    return visit.go(f"/monitors/{monitor_id}", "Saved")
