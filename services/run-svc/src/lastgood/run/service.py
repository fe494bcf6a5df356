"""Wires the run service together."""

from typing import Any

from lastgood.chassis.context import Context, Service
from lastgood.chassis.database import Transaction
from lastgood.chassis.jobs import routes as job_routes
from lastgood.events.contracts import AssetDeleted, ScheduleDue, TablePublished
from lastgood.events.ticks import Ticks
from lastgood.run.ai import Model
from lastgood.run.input_changes import InputChanges
from lastgood.run.projects.editing import Editing
from lastgood.run.projects.library import Library
from lastgood.run.projects.offers import Offers
from lastgood.run.projects.requests import PROJECT_RUN, Requests
from lastgood.run.projects.runs import Runs
from lastgood.run.projects.step_views import StepViews
from lastgood.run.projects.steps import Steps
from lastgood.run.repair.repairer import Repairer
from lastgood.run.routes import ai, internal, projects
from lastgood.run.runner import Runner
from lastgood.tables.built.lifecycle import Lifecycle
from lastgood.tables.collector import Collector
from lastgood.tables.store import Store

MIGRATIONS = ("lastgood.chassis", "lastgood.events", "lastgood.tables", "lastgood.run")


def build(context: Context) -> Service:
    settings, lifecycle = context.settings, Lifecycle(context)
    runner, model = Runner(settings), Model(settings)
    repairer, collector = Repairer(settings, model, runner), Collector(context, Store(settings, context.name))
    library, requests = Library(context, lifecycle), Requests(context, lifecycle)
    editing, changes = Editing(context, lifecycle, library), InputChanges(context, requests.on_change)
    runs = Runs(context, lifecycle, Steps(context, runner, model, repairer))
    context.jobs.on_abort(PROJECT_RUN, runs.on_abort)

    async def on_tick(tx: Transaction, tick: ScheduleDue, payload: dict[str, Any]) -> None:
        await requests.on_tick(tx, await lifecycle.lock_id(tx, tick.organization_id, tick.asset_id), payload)

    async def start() -> None:
        await collector.claim_store()
        await runner.start()

    async def stop() -> None:
        for each in (repairer, model, runner):
            await each.close()

    return Service(
        routers=[projects.router, ai.router, job_routes.router, internal.router],
        parts=[
            lifecycle,
            library,
            editing,
            requests,
            collector,
            Offers(context, lifecycle, editing, requests),
            StepViews(context, lifecycle, library, runner.engine),
        ],
        jobs={PROJECT_RUN: runs.run},
        handlers={
            TablePublished: changes.on_published,
            AssetDeleted: changes.on_deleted,
            ScheduleDue: Ticks(context, on_tick).on_due,
        },
        loops=[collector.loop, changes.loop],
        children=[runner.engine.children],
        on_start=start,
        on_stop=stop,
    )
