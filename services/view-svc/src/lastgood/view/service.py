"""Wires the view service together."""

from lastgood.chassis.context import BareContext, Service
from lastgood.view import routes
from lastgood.view.queries import Queries

MIGRATIONS = ()


def build(context: BareContext) -> Service:
    queries = Queries(context)
    return Service(routers=[routes.router], parts=[queries], children=[queries.children])
