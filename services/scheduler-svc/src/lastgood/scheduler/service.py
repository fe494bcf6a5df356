"""Wires the scheduler service together."""

from lastgood.chassis.context import Context, Service
from lastgood.events.contracts import AssetDeleted, TickFinished
from lastgood.scheduler import routes
from lastgood.scheduler.schedules import Schedules
from lastgood.scheduler.ticking import Ticker

MIGRATIONS = ("lastgood.chassis", "lastgood.events", "lastgood.scheduler")


def build(context: Context) -> Service:
    ticker = Ticker(context)
    return Service(
        routers=[routes.router, routes.internal],
        parts=[Schedules(context)],
        handlers={TickFinished: ticker.on_finished, AssetDeleted: ticker.on_asset_deleted},
        loops=[ticker.loop],
    )
