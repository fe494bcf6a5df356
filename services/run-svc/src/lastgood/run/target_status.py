"""Why a target or a project's results may be out of date, as the pipeline or the project tells it."""

from collections.abc import Collection

from lastgood.assets.schemas import AssetKind
from lastgood.chassis.db.database import Reader, Row
from lastgood.run.pipelines import models, run_records
from lastgood.run.pipelines.definition import recipes
from lastgood.run.projects import step_tables
from lastgood.run.projects.definition import Definition
from lastgood.run.projects.failure_episodes import troubles_in
from lastgood.run.projects.results import results_in
from lastgood.run.projects.step_trust import doubts
from lastgood.run.targets.models import TargetDefinition, TargetDetails
from lastgood.tables import versions
from lastgood.tables.derived import graph
from lastgood.tables.derived.storage import LIVE_ASSETS, assets
from lastgood.tables.publishing import holds
from lastgood.tables.versions import Version


async def troubles_of(db: Reader, targets: Collection[Row]) -> dict[str, str]:
    """As a receipt's cause codes, for those that have one."""
    writer_ids = {TargetDefinition.model_validate(row.definition).writer_id for row in targets}
    writers = await db.all(LIVE_ASSETS.where(assets.c.id.in_(writer_ids)))
    written = await _of_projects(db, [row for row in writers if row.kind == AssetKind.PROJECT])
    written |= await _of_pipelines(db, [row for row in writers if row.kind == AssetKind.PIPELINE])
    written |= dict.fromkeys(await holds.waiting(db, written), "load_held")
    return {row.id: trouble for row in targets if (trouble := written.get(row.id, "no_longer_written"))}


async def doubts_of(db: Reader, projects: Collection[Row]) -> dict[str, str]:
    """The worst doubt about any step's result, for the projects that have one."""
    if not projects:
        return {}
    ids, found = [row.id for row in projects], {}
    inputs, current = await graph.inputs_of(db, ids), await versions.current(db, ids)
    for row in projects:
        by_step = doubts(
            Definition.model_validate(row.definition), inputs[row.id], results_in(current.get(row.id)), ()
        )
        for code in ("unverified_repair", "code_changed"):
            if any(code in each for each in by_step.values()):
                found[row.id] = code
    return found


async def _of_projects(db: Reader, projects: Collection[Row]) -> dict[str, str | None]:
    if not projects:
        return {}
    definitions = {row.id: Definition.model_validate(row.definition) for row in projects}
    inputs = await graph.inputs_of(db, definitions)
    current = await versions.current(
        db, [id_ for each in definitions.values() for id_ in each.targets.values()]
    )
    found: dict[str, str | None] = {}
    for row in projects:
        found |= step_tables.troubles(definitions[row.id], inputs[row.id], troubles_in(row.trouble), current)
    return found


async def _of_pipelines(db: Reader, pipelines: Collection[Row]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for row in pipelines:
        definition = models.Definition.model_validate(row.definition)
        found |= dict.fromkeys(definition.targets.values(), "pipeline_failed" if row.trouble else None)
        if definition.ir_version > 1 and not row.trouble:
            found |= dict.fromkeys(await _edited_since(db, row.id, definition), "code_changed")
    return found


async def _edited_since(db: Reader, pipeline_id: str, definition: models.Definition) -> list[str]:
    now = recipes.digests(definition.ir, (await graph.inputs_of(db, [pipeline_id]))[pipeline_id])
    current = await versions.current(db, definition.targets.values())
    return [
        table_id
        for node_id, table_id in definition.targets.items()
        if table_id in current and await _made_by(db, current[table_id]) not in (None, now[node_id])
    ]


async def _made_by(db: Reader, version: Version) -> str | None:
    """A version that 0.1.0 stored has no digest, but its run has the IR."""
    details = TargetDetails.model_validate(version.details)
    if details.definition or not (run := await run_records.get(db, details.run_id)) or run.record.replays:
        return details.definition
    wrote = {table_id: node_id for node_id, table_id in run.record.targets.items()}
    return run.record.digests[wrote[version.asset_id]]
