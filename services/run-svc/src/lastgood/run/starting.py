"""The ways that a project's or a pipeline's run starts. Only the credential of a signed-in page makes a watched one."""

from collections.abc import Sequence
from typing import Any

from lastgood.assets.context import Context
from lastgood.assets.schemas import Asset, AssetKind
from lastgood.chassis.codes import OpenEnum
from lastgood.chassis.db.database import Row, Transaction
from lastgood.chassis.errors import NotFound
from lastgood.chassis.http.idempotency import IdempotentWrite
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.models import Job, JobRecord
from lastgood.chassis.schemas import Shape
from lastgood.events.contracts import AssetHandedOver, ScheduleDue
from lastgood.tables.derived.inputs import Inputs
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.derived.storage import LIVE_ASSETS, assets
from lastgood.tables.provenance import would_mix_loads
from lastgood.tables.sql.binding import OpenTable, provenance_of

PROJECT_RUN = "project_run"
PIPELINE_RUN = "pipeline_run"


class Reason(OpenEnum):
    REQUESTED = "requested"
    RETRY = "retry"
    """Of a project, only the steps that failed and their dependants."""
    CHANGED = "changed"
    SCHEDULED = "scheduled"
    HANDED_OVER = "handed_over"


class RunRequest(Shape):
    reason: Reason
    watched: bool = False


def lags_behind(tables: Sequence[OpenTable], asset: Asset) -> bool:
    """One input is a load behind another. It starts another run when it catches up."""
    return would_mix_loads(
        provenance_of(tables, asset.owner_id), [each.version.provenance for each in tables]
    )


class Starting:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._inputs = Inputs(context, lifecycle)

    async def run(
        self, person: Person, asset_id: str, kind: AssetKind, once: IdempotentWrite, **more: Any
    ) -> Job:
        access = (await self._lifecycle.open(person, asset_id, kind)).access
        access.require_edit()
        request = RunRequest(reason=Reason.REQUESTED, watched=person.via == "page")
        async with self._context.db.transaction() as tx:
            row = await self._lifecycle.lock(tx, access.asset)
            return await once.record(tx, await self._queue(tx, row, person.id, request, **more))

    async def retry(self, tx: Transaction, asset: Asset, user_id: str) -> Job:
        """Unattended, wherever the button was pressed."""
        row = await self._lifecycle.lock(tx, asset)
        return await self._queue(tx, row, user_id, RunRequest(reason=Reason.RETRY))

    async def on_change(self, tx: Transaction, row: Row) -> Job:
        return await self._queue(tx, row, None, RunRequest(reason=Reason.CHANGED))

    async def on_handed_over(self, tx: Transaction, event: AssetHandedOver) -> None:
        await tx.lock(event.organization_id)
        row = await tx.first(LIVE_ASSETS.where(assets.c.id == event.asset_id))
        if row and row.kind in (AssetKind.PROJECT, AssetKind.PIPELINE):
            await self.on_new_owner(tx, row)

    async def on_new_owner(self, tx: Transaction, row: Row) -> None:
        """Its results were made with someone else's rights, so it runs even if changes don't start it."""
        if await self._context.jobs.latest(tx, [row.id]):
            await self._queue(tx, row, None, RunRequest(reason=Reason.HANDED_OVER))

    async def on_tick(self, tx: Transaction, tick: ScheduleDue, payload: dict[str, Any]) -> Job:
        row = await self._lifecycle.lock_id(tx, tick.organization_id, tick.asset_id)
        return await self._queue(tx, row, None, RunRequest(reason=Reason.SCHEDULED), **payload)

    async def begin(self, job: JobRecord) -> tuple[Asset, Row, dict[str, str]]:
        """The asset as it is when its job starts, with its inputs."""
        row, inputs = await self._lifecycle.read_id(job.organization_id, job.asset_id)
        present = await self._context.catalog.describe([job.asset_id, *inputs.values()])
        if (asset := present.get(job.asset_id)) is None:
            raise NotFound(AssetKind.of(job.asset_id).label)
        has_lost_input = not present.keys() >= set(inputs.values())
        if job.requested_by and has_lost_input and await self._inputs.rebind(asset, inputs):
            row, inputs = await self._lifecycle.read(asset)
        return asset, row, inputs

    async def _queue(
        self, tx: Transaction, row: Row, user_id: str | None, request: RunRequest, **more: Any
    ) -> Job:
        job = await self._context.jobs.add(
            tx,
            PROJECT_RUN if row.kind == AssetKind.PROJECT else PIPELINE_RUN,
            organization_id=row.organization_id,
            asset_id=row.id,
            requested_by=user_id,
            payload=request.model_dump(mode="json") | more,
        )
        return job.public()
