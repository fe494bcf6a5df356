"""Wires projects together."""

from lastgood.assets.context import Context
from lastgood.chassis.context import Service
from lastgood.run.ai import Model
from lastgood.run.projects import routes
from lastgood.run.projects.editing import Editing
from lastgood.run.projects.lookup import Lookup
from lastgood.run.projects.offers import Offers
from lastgood.run.projects.running.runs import Runs
from lastgood.run.projects.running.steps import Steps
from lastgood.run.projects.step_views import StepViews
from lastgood.run.repair.repairer import Repairer
from lastgood.run.runner import Runner
from lastgood.run.starting import PROJECT_RUN, Starting
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.publishing.gate import Gate


def build(context: Context, gate: Gate, lifecycle: Lifecycle, runner: Runner, model: Model) -> Service:
    repairer, lookup = Repairer(context.settings, model, runner), Lookup(context, lifecycle)
    editing, runs = (
        Editing(context, lifecycle, lookup),
        Runs(context, gate, lifecycle, Steps(context, runner, model, repairer)),
    )
    context.jobs.on_abort(PROJECT_RUN, runs.on_abort)
    return Service(
        routers=[routes.router],
        parts=[
            lookup,
            editing,
            Offers(context, lifecycle, editing, Starting(context, lifecycle)),
            StepViews(context, lifecycle, runner.engine),
        ],
        jobs={PROJECT_RUN: runs.run},
    )
