"""Wires the schema service together."""

from lastgood.assets.context import Context
from lastgood.chassis.context import Service
from lastgood.events.contracts import AssetDeleted, RunCompleted, TablePublished, ViewRebuilt
from lastgood.schema import routes
from lastgood.schema.following import COMPARE, Follower
from lastgood.schema.retention import OLD_CHANGES, OLD_WAITS

MIGRATIONS = ("lastgood.chassis", "lastgood.events", "lastgood.schema")


def build(context: Context) -> Service:
    follower = Follower(context)
    return Service(
        routers=[routes.router, routes.internal],
        parts=[follower],
        jobs={COMPARE: follower.run},
        old_rows=[OLD_CHANGES, OLD_WAITS],
        handlers={
            TablePublished: follower.on_published,
            AssetDeleted: follower.on_deleted,
            ViewRebuilt: follower.on_user_changed,
            RunCompleted: follower.on_user_changed,
        },
    )
