"""Tries row filters on the whole of a table's current version. This checks no rights."""

from lastgood.assets.context import Context
from lastgood.chassis.errors import Problem
from lastgood.tables.row_filters import FilterFaults, FilterTrial
from lastgood.tables.sql.binding import current_versions, lacking_columns
from lastgood.tables.sql.engine import Engine
from lastgood.tables.sql.inputs import TableInput
from lastgood.tables.sql.parsing import columns_in
from lastgood.tables.versions import Version


async def filter_faults(context: Context, engine: Engine, trial: FilterTrial) -> FilterFaults:
    """Raises if one is no condition on a row, even while the table has no data."""
    for each in trial.conditions:
        await columns_in(each)
    version = (await current_versions(context.peers, [trial.table_id])).get(trial.table_id)
    faults = {each: await _fault(engine, version, each) for each in trial.conditions} if version else {}
    return FilterFaults(found={condition: fault for condition, fault in faults.items() if fault})


async def _fault(engine: Engine, version: Version, condition: str) -> str | None:
    if unknown := await lacking_columns(condition, version):
        return f"It has no column named {unknown[0]}. Text goes in single quotes: region = 'North'."
    table = TableInput.of(engine.store, "t", version.files)
    try:
        await engine.rows(f"SELECT count(*) FROM t WHERE ({condition}\n)", [table], 1)
    except Problem as problem:
        if problem.code not in ("sql_failed", "sql_not_allowed", "time_limit", "memory_limit"):
            raise
        return problem.message.splitlines()[0]
    return None
