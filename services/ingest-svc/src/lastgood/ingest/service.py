"""Wires the ingest service together."""

from lastgood.chassis.context import Context, Service
from lastgood.chassis.jobs import routes as job_routes
from lastgood.ingest.kept_aside import KeptAside
from lastgood.ingest.library import Library
from lastgood.ingest.lifecycle import Lifecycle
from lastgood.ingest.loads import LOAD, Loads
from lastgood.ingest.routes import audit, internal, sources
from lastgood.ingest.sources import Sources
from lastgood.tables.collector import Collector
from lastgood.tables.store import Store

MIGRATIONS = ("lastgood.chassis", "lastgood.events", "lastgood.tables", "lastgood.ingest")


def build(context: Context) -> Service:
    store = Store(context.settings, context.name)
    lifecycle, library, collector = Lifecycle(context), Library(context), Collector(context, store)
    loads = Loads(context, store, lifecycle)
    context.jobs.on_abort(LOAD, loads.on_abort)
    return Service(
        routers=[sources.router, audit.router, job_routes.router, internal.router],
        parts=[
            lifecycle,
            library,
            Sources(context, store, lifecycle, library),
            KeptAside(context, store, library),
            collector,
        ],
        jobs={LOAD: loads.run},
        loops=[collector.loop],
        children=[loads.children],
        on_start=collector.claim_store,
    )
