"""Wires the notify service together."""

from lastgood.chassis.context import Context, Service

MIGRATIONS = ("lastgood.chassis", "lastgood.events")


def build(context: Context) -> Service:
    return Service(routers=[])
