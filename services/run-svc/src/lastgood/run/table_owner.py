"""What the gate needs to know of targets, and what follows when a pipeline's run or replay is published."""

from collections.abc import Collection, Mapping, Sequence

from lastgood.assets.schemas import AssetKind
from lastgood.chassis.db.database import Reader, Transaction
from lastgood.chassis.errors import Conflict
from lastgood.chassis.jobs.models import Job, JobRecord
from lastgood.run.pipelines import run_records
from lastgood.run.projects import step_tables
from lastgood.run.projects.definition import Definition
from lastgood.run.projects.restoring import results_with
from lastgood.run.target_status import troubles_of
from lastgood.run.targets.models import TargetDefinition, TargetDetails
from lastgood.tables.derived import graph
from lastgood.tables.derived.owner import DerivedOwner
from lastgood.tables.derived.storage import LIVE_ASSETS, assets
from lastgood.tables.publishing.models import Change
from lastgood.tables.publishing.owner import Facts, Restored
from lastgood.tables.versions import Manifest, Version


class TargetOwner(DerivedOwner):
    def facts(self, manifest: Manifest) -> Facts:
        details = TargetDetails.model_validate(manifest.details)
        return Facts(
            origin="replay" if details.is_replay else "run",
            rows_kept_aside=details.rows_quarantined,
            rows_read=details.rows_read,
            definition=details.definition,
            is_reworked=details.is_replay,
            may_repeat_rows=details.may_repeat_rows,
        )

    async def apply(
        self, tx: Transaction, job: JobRecord, change: Change, published: Mapping[str, Version]
    ) -> None:
        if change.effects:
            run = run_records.Saving.model_validate(change.effects)
            await run_records.save(tx, job, change.ending.status, run, self._context.clock())

    async def restoring(self, db: Reader, wanted: Sequence[Version]) -> Restored:
        row = await db.one(assets.select().filter_by(id=wanted[0].asset_id))
        writer_id = TargetDefinition.model_validate(row.definition).writer_id
        project = await db.first(
            LIVE_ASSETS.where(assets.c.id == writer_id, assets.c.kind == AssetKind.PROJECT)
        )
        return await results_with(db, project, wanted) if project else Restored()

    async def has_same_code(self, db: Reader, job: Job, change: Change) -> bool:
        row = await db.one(assets.select().filter_by(id=job.asset_id))
        if row.kind == AssetKind.PIPELINE:
            return bool(row.definition["irVersion"] == change.ending.result["irVersion"])
        made = {each.table_id: each.manifest for each in change.candidates}
        inputs = (await graph.inputs_of(db, [row.id]))[row.id]
        troubles = step_tables.troubles(Definition.model_validate(row.definition), inputs, (), made)
        return all(each in troubles and not troubles[each] for each in made)

    async def explained_stops(self, db: Reader, ids: Collection[str]) -> Collection[str]:
        troubles = await troubles_of(db, await db.all(assets.select().where(assets.c.id.in_(ids))))
        return [each for each, trouble in troubles.items() if trouble != "code_changed"]

    async def filled_with(self, db: Reader, table_id: str) -> Collection[str]:
        writers = (await graph.inputs_of(db, [table_id]))[table_id].values()
        return [row.id for each in writers for row in await graph.readers_of(db, each, AssetKind.TARGET)]

    async def check_rollback(self, tx: Transaction, table_id: str) -> None:
        row = await tx.one(assets.select().filter_by(id=table_id))
        if await self._context.jobs.any_live(tx, [TargetDefinition.model_validate(row.definition).writer_id]):
            message = "A run that writes this table is under way. Stop it, or wait for it to end. Nothing was changed."
            raise Conflict("run_under_way", message)
