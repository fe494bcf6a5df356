"""Wires the front door together."""

from lastgood.chassis.context import BareContext, Service
from lastgood.web import api
from lastgood.web.gateway import Gateway

MIGRATIONS = ()

# The longest `?wait`.
_WAIT_SECONDS = 300


def build(context: BareContext) -> Service:
    settings = context.settings
    gateway = Gateway(context.peers, max(_WAIT_SECONDS, settings.query_seconds, settings.build_seconds) + 60)
    return Service(routers=[api.router], parts=[gateway])
