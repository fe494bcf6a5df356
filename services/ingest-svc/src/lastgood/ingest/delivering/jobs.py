"""The delivery job, for all that no sync delivers, and the job that only writes `lastgood_trust`.

A sender's jobs run one at a time, so its trust is never written while its rows are being switched.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

from lastgood.api.connectors import TableError, TableResult
from lastgood.assets.context import Context
from lastgood.chassis.db.database import Row, Transaction
from lastgood.chassis.errors import Conflict, Problem, Unavailable, raise_if_disk_full
from lastgood.chassis.jobs.models import JobError, JobRecord, JobStatus
from lastgood.chassis.jobs.worker import Attempt
from lastgood.chassis.processes.children import Children
from lastgood.chassis.storage import jobs
from lastgood.events.contracts import TablePublished
from lastgood.ingest.connectors import error_log
from lastgood.ingest.connectors.results import as_result, ending
from lastgood.ingest.delivering import trust
from lastgood.ingest.delivering.packing import Packer
from lastgood.ingest.delivering.senders import Sender, sender_of
from lastgood.ingest.destinations import health, models, watches
from lastgood.ingest.destinations.delivery import Deliverer, Parcel
from lastgood.ingest.destinations.models import DELIVER, TRUST, StoredDestination
from lastgood.ingest.destinations.outcomes import with_delivery
from lastgood.ingest.destinations.schemas import NO_ROWS, Staged
from lastgood.ingest.storage import LEAVING, LIVE_SOURCES, SYNC, sources
from lastgood.ingest.syncing.schemas import TableOutcome
from lastgood.tables.sql.engine import Engine

log = logging.getLogger(__name__)


class DeliveryJobs:
    def __init__(self, context: Context, engine: Engine, children: Children) -> None:
        self._context = context
        self._children = children
        self._store = engine.store
        self._packer = Packer(context, engine, children)

    async def on_published(self, tx: Transaction, event: TablePublished) -> None:
        """By event, since a release or a rollback has locked its source, and a connector's lock comes before that."""
        source = await tx.first(LIVE_SOURCES.where(sources.c.id == event.asset_id, sources.c.is_synced))
        if source:
            await models.catch_up(self._context, tx, source.connector_id, event.asset_id)

    async def on_end(self, tx: Transaction, job: JobRecord) -> None:
        if LEAVING in job.payload:
            await tx.run(jobs.update().filter_by(id=job.id).values(payload={}))
        sender = await models.sender_row(tx, job.asset_id)
        if sender and sender.destination:
            await watches.start(tx, sender, self._context.clock())
            if job.kind == SYNC:
                # It may have switched in rows that it didn't publish, and those wait for no pause.
                await watches.update(tx, sender.id, due_at=None)
            elif job.kind in (DELIVER, TRUST) and LEAVING not in job.payload:
                await self._note_outcome(tx, job, sender)

    async def deliver(self, attempt: Attempt) -> None:
        job = attempt.job
        if (sender := await sender_of(self._context, job.asset_id)) is None:
            raise Conflict("no_destination", "This connector has no destination.")
        async with self._context.db.transaction() as tx:
            await watches.update(tx, job.asset_id, tried=sender.digest)
        async with self._store.scratch("delivery") as folder:
            done = await self._send(attempt, sender, folder)
        sender = await sender.as_delivered(self._context)
        await self._tell(attempt, sender, afresh=job.requested_by is not None)
        outcomes = [
            with_delivery(
                TableOutcome(result=TableResult(name=offer.name, source_id=id_, status="completed")),
                done[id_],
            )
            for id_, offer in sender.offers.items()
            if id_ in done
        ]
        results = [each.result for each in outcomes]
        delivered = [each.source_id for each in results if each.delivered]
        async with self._context.db.transaction() as tx:
            await tx.lock(job.asset_id)
            status, error = ending(results, "delivered")
            untold = watches.trust_error(await watches.get(tx, job.asset_id))
            if untold and not error and sender.needs_trust:
                status, error = JobStatus.FAILED, JobError.model_validate(untold)
            await self._context.jobs.finish(tx, job, as_result(results), status, error)
            await error_log.record(tx, job, [error for each in outcomes for error in each.errors])
            accesses = [access for id_ in delivered if (access := sender.offers[id_].access)]
            await models.rely_on(tx, job.asset_id, sender.asset.owner_id, accesses)

    async def write_trust(self, attempt: Attempt) -> None:
        job = attempt.job
        if LEAVING in job.payload:
            await self._leave(attempt, StoredDestination.model_validate(job.payload[LEAVING]))
        elif sender := await sender_of(self._context, job.asset_id):
            await self._tell(attempt, sender)
        async with self._context.db.transaction() as tx:
            await self._context.jobs.finish(tx, job, {})

    async def _send(self, attempt: Attempt, sender: Sender, folder: Path) -> dict[str, Staged]:
        job = attempt.job
        parcels, done = await self._parcels(sender, folder, is_asked=job.requested_by is not None)
        if not parcels:
            return done
        deliverer, source = self._deliverer(attempt, sender.destination), sender.source(self._context)
        staged = await deliverer.stage(parcels, source, afresh=job.payload.get("full", False), resends=True)
        return done | await deliverer.switch(staged, {id_: [] for id_ in staged}, sender.asset.name)

    async def _parcels(
        self, sender: Sender, folder: Path, *, is_asked: bool
    ) -> tuple[list[Parcel], dict[str, Staged]]:
        """With the tables that have failed already."""
        parcels, errors = [], dict[str, TableError]()
        for id_ in sender.to_send(is_asked=is_asked):
            offer, held = sender.offers[id_], sender.held.get(id_)
            if offer.refusal:
                errors[id_] = offer.refusal
            elif offer.version and offer.choice:
                parcels.append(Parcel.synced(id_, offer.choice, offer.version))
            elif offer.choice and held and held.may_have_first_rows:
                parcels.append(Parcel.synced(id_, offer.choice, None, rows=NO_ROWS))
            elif offer.version and not offer.is_withheld:
                try:
                    parcels.append(await self._packer.pack(offer, folder))
                except Unavailable:
                    raise
                except Problem as problem:
                    raise_if_disk_full(problem)
                    errors[id_] = TableError.model_validate(problem)
        return parcels, {id_: Staged(source_id=id_, error=each) for id_, each in errors.items()}

    async def _tell(self, attempt: Attempt, sender: Sender, *, afresh: bool = False) -> None:
        rows = await trust.rows_of(self._context, sender)
        error = await self._deliverer(attempt, sender.destination).tell(rows, afresh=afresh)
        async with self._context.db.transaction() as tx:
            await watches.update(tx, sender.asset.id, trust_error=error and error.model_dump(mode="json"))

    async def _leave(self, attempt: Attempt, former: StoredDestination) -> None:
        """It is tried once, since its URL must then be forgotten. The new address may lead to the same tables."""
        sender_id = attempt.job.asset_id
        async with self._context.db.read() as db:
            held = await models.held(db, sender_id, former.address)
        rows = [trust.given_up(id_, each) for id_, each in held.items() if not each.is_inherited]
        if error := await self._deliverer(attempt, former).tell(rows, afresh=True):
            log.warning("%s could not mark the tables that it left as stale: %s", sender_id, error.code)
        async with self._context.db.transaction() as tx:
            for address in await models.addresses(tx, sender_id):
                await models.forget_told(tx, sender_id, address)

    async def _note_outcome(self, tx: Transaction, job: JobRecord, sender: Row) -> None:
        if job.kind == TRUST and job.error:
            await watches.update(tx, sender.id, trust_error=job.error.model_dump(mode="json"))
        watch, now = await watches.get(tx, sender.id), self._context.clock()
        assert watch
        untold = watches.trust_error(watch)
        if job.status is JobStatus.STOPPED:
            await watches.put_off(tx, watch, now, for_long=True)
        elif job.status is JobStatus.FAILED or untold:
            await watches.put_off(tx, watch, now, for_long=False)
            failed = _failed_in(job.result)
            code = health.TRUST_UNWRITTEN if untold and not failed else job.error.code if job.error else None
            await health.failed(self._context, tx, sender, code, failed)
        elif job.kind == DELIVER:
            await models.note_delivered(self._context, tx, sender)

    def _deliverer(self, attempt: Attempt, destination: StoredDestination) -> Deliverer:
        return Deliverer(self._context, self._children, attempt, destination)


def _failed_in(result: Mapping[str, list[object]]) -> list[str]:
    return [
        each.source_id for each in map(TableResult.model_validate, result.get("tables", ())) if each.error
    ]
