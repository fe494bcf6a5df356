"""Wires the schema service together."""

from lastgood.chassis.context import Context, Service
from lastgood.events.contracts import AssetDeleted, TablePublished
from lastgood.schema import routes
from lastgood.schema.following import COMPARE, Follower

MIGRATIONS = ("lastgood.chassis", "lastgood.events", "lastgood.schema")


def build(context: Context) -> Service:
    follower = Follower(context)
    return Service(
        routers=[routes.router, routes.internal],
        parts=[follower],
        jobs={COMPARE: follower.run},
        handlers={TablePublished: follower.on_published, AssetDeleted: follower.on_deleted},
    )
