"""Wires pipelines together."""

from lastgood.assets.context import Context
from lastgood.chassis.context import Service
from lastgood.run.ai import Model
from lastgood.run.pipelines import routes
from lastgood.run.pipelines.editing import Editing
from lastgood.run.pipelines.lookup import Lookup
from lastgood.run.pipelines.proposals.proposing import Proposals
from lastgood.run.pipelines.quarantine.failed_rows import FailedRows
from lastgood.run.pipelines.quarantine.inspector import Inspector
from lastgood.run.pipelines.quarantine.replays import REPLAY, Replays
from lastgood.run.pipelines.running.reading import Reading
from lastgood.run.pipelines.running.runs import Runs
from lastgood.run.starting import PIPELINE_RUN
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.publishing.gate import Gate
from lastgood.tables.sql.engine import Engine, sql_children


def build(context: Context, gate: Gate, lifecycle: Lifecycle, engine: Engine, model: Model) -> Service:
    # Started by the first run, so that an installation with no pipeline has no process for them.
    children = sql_children("lastgood.run.pipelines.nodes.tasks", context.settings)
    reading, lookup = Reading(context, lifecycle, engine), Lookup(context, lifecycle)
    runs, replays = (
        Runs(context, gate, lifecycle, reading, children),
        Replays(context, gate, lifecycle, reading, children),
    )
    editing, rows = (
        Editing(context, lifecycle, lookup, replays, children),
        FailedRows(context, lifecycle, engine),
    )
    context.jobs.on_abort(PIPELINE_RUN, runs.on_abort)
    context.jobs.on_abort(REPLAY, replays.on_abort)
    return Service(
        routers=[routes.router],
        parts=[
            lookup,
            editing,
            rows,
            Inspector(context, lifecycle, rows, replays),
            Proposals(context, editing, reading, replays, children, model),
        ],
        jobs={PIPELINE_RUN: runs.run, REPLAY: replays.run},
    )
