"""Wires pipelines together."""

from lastgood.chassis.context import Context, Service
from lastgood.run.ai import Model
from lastgood.run.pipelines.editing import Editing
from lastgood.run.pipelines.failed_rows import FailedRows
from lastgood.run.pipelines.inspector import Inspector
from lastgood.run.pipelines.library import Library
from lastgood.run.pipelines.proposals import Proposals
from lastgood.run.pipelines.reading import Reading
from lastgood.run.pipelines.replays import REPLAY, Replays
from lastgood.run.pipelines.runs import Runs
from lastgood.run.pipelines.targets import Targets
from lastgood.run.routes import pipelines
from lastgood.run.starting import PIPELINE_RUN
from lastgood.tables.built.lifecycle import Lifecycle
from lastgood.tables.engine import Engine, sql_children


def build(context: Context, lifecycle: Lifecycle, engine: Engine, model: Model) -> Service:
    # Started by the first run, so that an installation with no pipeline has no process for them.
    children = sql_children("lastgood.run.pipelines.tasks", context.settings)
    reading, library = Reading(context, lifecycle, engine), Library(context, lifecycle)
    runs, replays = (
        Runs(context, lifecycle, reading, children),
        Replays(context, lifecycle, reading, children),
    )
    editing, rows = Editing(context, lifecycle, library, replays), FailedRows(context, lifecycle, engine)
    context.jobs.on_abort(PIPELINE_RUN, runs.on_abort)
    context.jobs.on_abort(REPLAY, replays.on_abort)
    return Service(
        routers=[pipelines.router],
        parts=[
            library,
            editing,
            rows,
            Inspector(context, lifecycle, rows, replays),
            Proposals(context, editing, reading, children, model),
            Targets(context, lifecycle),
        ],
        jobs={PIPELINE_RUN: runs.run, REPLAY: replays.run},
        on_stop=children.close,
    )
