"""The ways that a run starts. Only the credential of a signed-in page makes one that a person watches."""

from enum import StrEnum
from typing import Any

from lastgood.chassis.assets import Asset, AssetKind
from lastgood.chassis.context import Context
from lastgood.chassis.database import Row, Transaction
from lastgood.chassis.idempotency import IdempotentWrite
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.records import Job
from lastgood.chassis.shapes import Shape
from lastgood.tables.built.lifecycle import Lifecycle

PROJECT_RUN = "project_run"


class Reason(StrEnum):
    REQUESTED = "requested"
    RETRY = "retry"
    """Only the steps that failed, and their dependants."""
    CHANGED = "changed"
    SCHEDULED = "scheduled"


class RunRequest(Shape):
    reason: Reason
    watched: bool = False


class Requests:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle

    async def run(self, person: Person, project_id: str, once: IdempotentWrite) -> Job:
        access = (await self._lifecycle.open(person, project_id, AssetKind.PROJECT)).access
        access.require_edit()
        request = RunRequest(reason=Reason.REQUESTED, watched=person.via == "page")
        async with self._context.db.transaction() as tx:
            row = await self._lifecycle.lock(tx, access.asset)
            return await once.record(tx, await self._queue(tx, row, person.id, request))

    async def retry(self, tx: Transaction, asset: Asset, user_id: str) -> Job:
        """Under the project's setting, wherever the button was pressed."""
        row = await self._lifecycle.lock(tx, asset)
        return await self._queue(tx, row, user_id, RunRequest(reason=Reason.RETRY))

    async def on_change(self, tx: Transaction, row: Row) -> Job:
        return await self._queue(tx, row, None, RunRequest(reason=Reason.CHANGED))

    async def on_tick(self, tx: Transaction, row: Row, tick: dict[str, Any]) -> Job:
        return await self._queue(tx, row, None, RunRequest(reason=Reason.SCHEDULED), **tick)

    async def _queue(
        self, tx: Transaction, row: Row, user_id: str | None, request: RunRequest, **more: Any
    ) -> Job:
        job = await self._context.jobs.add(
            tx,
            PROJECT_RUN,
            organization_id=row.organization_id,
            asset_id=row.id,
            requested_by=user_id,
            payload=request.model_dump(mode="json") | more,
        )
        return job.public()
