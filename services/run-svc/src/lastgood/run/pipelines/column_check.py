"""Checks an unsaved IR against the columns that its tables have today."""

from collections.abc import Mapping

from lastgood.api.pipelines import Fault
from lastgood.assets.context import Context
from lastgood.chassis.processes.children import Children
from lastgood.run.pipelines.definition.ir import Ir
from lastgood.run.pipelines.nodes.runner import Nodes
from lastgood.tables.files.store import Store
from lastgood.tables.sql.binding import current_versions
from lastgood.tables.withholding import withheld


async def column_faults(
    context: Context, children: Children, user_id: str, ir: Ir, inputs: Mapping[str, str]
) -> list[Fault]:
    """It tells nothing of a table that the person can't read."""
    current = await current_versions(context.peers, await context.catalog.accesses(user_id, inputs.values()))
    closed = await withheld(context.catalog, {id_: each.provenance for id_, each in current.items()})
    columns = {
        node.id: current[table_id].columns
        for node in ir.sources
        if (table_id := inputs[node.table]) in current and table_id not in closed
    }
    async with Store.of(context).scratch("check") as folder:
        return await Nodes(context, children, ir, folder).missing_columns(columns)
