"""One attempt's delivery, from the service's side: stage, note the doubt, switch, and note what is there now.

Our database and the destination can't commit together. So just before a switch we forget what the table there holds, and
remember again only once the destination has answered. After a stop or a crash in between, the next delivery replaces the
table whole, which can double nothing. What `lastgood_trust` says is forgotten and remembered in the same way.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from lastgood.api.connectors import LoggedError, TableError
from lastgood.assets.context import Context
from lastgood.chassis.errors import Problem, raise_if_disk_full
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.models import JobStatus
from lastgood.chassis.jobs.queue import LeaseLost
from lastgood.chassis.jobs.worker import Attempt
from lastgood.chassis.processes.children import Children
from lastgood.ingest.destinations import models
from lastgood.ingest.destinations.models import StoredDestination
from lastgood.ingest.destinations.schemas import (
    Delivery,
    Held,
    NewDestination,
    Rows,
    Shipment,
    Staged,
    Switching,
    Target,
    Telling,
    TrustRow,
    new_delivery_id,
)
from lastgood.ingest.reports import LoadDetails
from lastgood.ingest.syncing.schemas import TableChoice
from lastgood.ingest.systems.location import Location, Reach
from lastgood.ingest.systems.schemas import source_name
from lastgood.tables.files.store import FileLost, Store
from lastgood.tables.versions import Manifest, Version

# Several attempts may each have been cut off before or after they changed a mark.
_DELIVERIES_KEPT = 5
_CHECK_SECONDS = 45
# A sync waits behind it.
_TELL_SECONDS = 300


@dataclass(frozen=True)
class Parcel:
    source_id: str
    name: str
    wanted_name: str
    manifest: Manifest | None
    """None to deliver only its errors."""
    upserted_into: Manifest | None = None
    repeats: Manifest | None = None
    """The version before, if it has exactly the same rows."""
    rows: Rows | None = None
    """In place of the manifest's own files."""

    @classmethod
    def synced(cls, source_id: str, choice: TableChoice, manifest: Manifest | None, **more: Any) -> Self:
        return cls(source_id, choice.name, choice.as_ or source_name(choice.name), manifest, **more)


async def checked(
    context: Context, children: Children, person: Person, new: NewDestination, old: StoredDestination | None
) -> dict[str, Any]:
    """As it is stored, once it has answered. A destination takes whole tables out of Lastgood, as a download does."""
    person.require_download()
    if new.url is None and old and old.kind is new.kind:
        return old.model_copy(update={"error_tables": new.error_tables}).model_dump(mode="json")
    if new.url is None:
        raise Problem("invalid_url", "A destination needs its URL.")
    target = Target(new.kind, new.url, Reach.of(context.settings))
    address = await children.run("check_destination", target, seconds=_CHECK_SECONDS)
    stored = StoredDestination(**dict(new), sealed_url=context.keys.seal(new.url), address=address)
    return stored.model_dump(mode="json")


class Deliverer:
    def __init__(
        self, context: Context, children: Children, attempt: Attempt, destination: StoredDestination
    ) -> None:
        self._context = context
        self._children = children
        self._attempt = attempt
        self._destination = destination
        url, keys = destination.sealed_url, context.keys
        self._target = Target(
            destination.kind, keys.unseal(url) if keys.opens(url) else "", Reach.of(context.settings)
        )
        self._prefix = f"lastgood_staging_{hashlib.sha256(attempt.job.asset_id.encode()).hexdigest()[:10]}_"
        self._store = Store.of(context)

    async def stage(
        self,
        parcels: Sequence[Parcel],
        source: Location | None,
        *,
        afresh: bool = False,
        resends: bool = False,
    ) -> dict[str, Staged]:
        job, destination = self._attempt.job, self._destination
        by_id = {each.source_id: each for each in parcels}
        async with self._context.db.read() as db:
            held = await models.held(db, job.asset_id, destination.address)
            made = await models.deliveries_made(db, job.asset_id)
            former, rivals = await models.deliveries_of_others(db, job.asset_id, by_id)
        if afresh:
            held = {source_id: each.model_copy(update={"content": None}) for source_id, each in held.items()}
        if there := _there_already(parcels, held):
            await self._note(there)
            held |= there
        shipments = [
            await self._shipment(each, held.get(id_), made[id_] | former[id_], rivals[id_])
            for id_, each in by_id.items()
        ]
        self._versions = {
            each.source_id: each.manifest for each in parcels if isinstance(each.manifest, Version)
        }
        self._delivery = Delivery(
            self._target,
            shipments,
            self._prefix,
            new_delivery_id(self._context.clock()),
            [name for each in held.values() for name in (each.layout.table, each.layout.error_table)],
            source,
            resends,
            takes_over=afresh,
        )
        unstaged = [Staged(source_id=each.source_id) for each in parcels]
        staged = await self._run(
            "stage",
            self._delivery,
            unstaged,
            [each.source_id for each in parcels if each.manifest or each.rows],
        )
        lost = {"error": TableError.model_validate(FileLost())}
        for parcel, shipment in zip(parcels, self._delivery.shipments, strict=True):
            if parcel.manifest and not shipment.rows:
                staged[parcel.source_id] = staged[parcel.source_id].model_copy(update=lost)
        return staged

    async def switch(
        self, staged: Mapping[str, Staged], errors: Mapping[str, list[LoggedError]], name: str
    ) -> dict[str, Staged]:
        """`errors` are the sync's own, and `name` the sender's, for the error tables."""
        if not any(each.layout for each in staged.values()):
            return dict(staged)
        going = {source_id: each.layout for source_id, each in staged.items() if each.staging and each.layout}
        marked = {each.source_id for each in self._delivery.shipments if each.held and each.held.is_marked}
        told = {each.source_id for each in self._delivery.shipments if each.is_vouched_for}
        made = {
            each.source_id: [
                *sorted(each.deliveries)[-_DELIVERIES_KEPT:],
                *filter(None, [staged[each.source_id].follows, self._delivery.id]),
            ]
            for each in self._delivery.shipments
        }
        await self._note(
            {
                id_: Held(
                    layout=layout,
                    content=None,
                    began_empty=staged[id_].began_empty,
                    is_marked=id_ in marked or staged[id_].is_new,
                    was_told=id_ in told,
                    deliveries=made[id_],
                )
                for id_, layout in going.items()
            }
        )
        wanted = dict(errors) if self._destination.error_tables else None
        began, now = self._attempt.job.created_at, self._context.clock()
        asked = Switching(self._delivery, list(staged.values()), wanted, name, began, now)
        done = await self._run("switch", asked, asked.staged, list(going))
        contents = {each.source_id: each.rows.content for each in self._delivery.shipments if each.rows}
        strangers = {
            id_: Held(layout=layout, content=None, is_inherited=True, deliveries=made[id_])
            for id_, layout in going.items()
            if (error := done[id_].error) and error.code == "table_exists"
        }
        await self._note(
            strangers
            | {
                id_: Held(
                    layout=layout.model_copy(update={"retired": []}),
                    content=contents[id_],
                    began_empty=staged[id_].began_empty,
                    is_marked=done[id_].is_marked,
                    was_told=id_ in told,
                    deliveries=made[id_],
                    rows=done[id_].rows,
                    stamp=done[id_].stamp,
                    delivered_at=self._context.clock(),
                    wanted=done[id_].wanted,
                    version=self._versions[id_].version if id_ in self._versions else None,
                )
                for id_, layout in going.items()
                if not done[id_].error
            }
        )
        return done

    async def tell(self, rows: Sequence[TrustRow], *, afresh: bool = False) -> TableError | None:
        """Writes those that `lastgood_trust` isn't known to have, and returns why it couldn't."""
        if telling := await self._telling(rows, afresh=afresh):
            await self._renew()
            try:
                await self._ask("tell", (self._target, telling), _TELL_SECONDS)
            except Problem as problem:
                raise_if_disk_full(problem)
                return TableError(
                    code=problem.code, message=f"lastgood_trust could not be written. {problem.message}"
                )
            async with self._context.db.transaction() as tx:
                await models.note_told(tx, self._attempt.job.asset_id, self._destination.address, rows)
        return None

    async def _telling(self, rows: Sequence[TrustRow], *, afresh: bool) -> Telling | None:
        sender_id, address, now = self._attempt.job.asset_id, self._destination.address, self._context.clock()
        async with self._context.db.read() as db:
            held, made = (
                await models.held(db, sender_id, address),
                await models.deliveries_made(db, sender_id),
            )
        if not (changed := {each.asset_id for each in rows if afresh or each != held[each.asset_id].told}):
            return None
        async with self._context.db.transaction() as tx:
            await models.forget_told(tx, sender_id, address, changed)
        known = {id_: each.model_copy(update={"deliveries": list(made[id_])}) for id_, each in held.items()}
        return Telling(list(rows), changed, known, f"{self._prefix}{new_delivery_id(now)[-8:]}_trust", now)

    async def _renew(self) -> None:
        """Raises if the attempt has lost its job, and so may change nothing there."""
        attempt = self._attempt
        await self._context.jobs.renew(
            attempt.job, self._context.settings.lease_seconds, attempt.progress, attempt.so_far
        )

    async def _ask(self, task: str, asked: object, seconds: float) -> Any:
        if not self._target.url:
            raise Problem("invalid_url", "A restore has removed the destination's URL. Enter it again.")
        return await self._children.run(task, asked, seconds=seconds)

    async def _run(
        self, task: str, asked: object, before: Sequence[Staged], at_stake: Sequence[str]
    ) -> dict[str, Staged]:
        """What fails the delivery as a whole fails each table that had something to deliver."""
        try:
            found = await self._ask(task, asked, self._context.settings.load_seconds)
            return {each.source_id: each for each in map(Staged.model_validate, found)}
        except Problem as problem:
            raise_if_disk_full(problem)
            error = TableError.model_validate(problem)
        others = {"error_table_error": error} if self._destination.error_tables else {}
        return {
            each.source_id: each.model_copy(update={"error": error} if each.source_id in at_stake else others)
            for each in before
        }

    async def _note(self, tables: Mapping[str, Held]) -> None:
        """An attempt that has lost its job notes nothing, since a later one may have switched in other rows."""
        job = self._attempt.job
        async with self._context.db.transaction() as tx:
            await tx.lock(job.asset_id)
            now = await self._context.jobs.read(tx, job.id)
            if (now.status, now.attempt) != (JobStatus.RUNNING, job.attempt):
                raise LeaseLost(job.id)
            await models.note(tx, job.asset_id, self._destination.address, tables)

    async def _shipment(
        self, parcel: Parcel, held: Held | None, deliveries: set[str], rivals: set[str]
    ) -> Shipment:
        return Shipment(
            parcel.source_id,
            parcel.name,
            parcel.wanted_name,
            [] if parcel.rows else _key_of(parcel.manifest),
            parcel.rows or await self._rows(parcel.manifest),
            await self._rows(parcel.upserted_into),
            held,
            list(deliveries),
            list(rivals),
        )

    async def _rows(self, manifest: Manifest | None) -> Rows | None:
        parts = await self._store.fetched_unless_lost(*manifest.files) if manifest else None
        return Rows(models.content_of(manifest), parts) if manifest and parts is not None else None


def _key_of(manifest: Manifest | None) -> list[str]:
    state = LoadDetails.model_validate(manifest.details).sync_state if manifest else None
    return [state["names"][each] for each in state["key"]] if state else []


def _there_already(parcels: Sequence[Parcel], held: Mapping[str, Held]) -> dict[str, Held]:
    """The tables that have all of a new version's rows from the one before, each as if it had been given the new one."""
    return {
        each.source_id: there.model_copy(update={"content": models.content_of(each.manifest)})
        for each in parcels
        if each.manifest and each.repeats and (there := held.get(each.source_id))
        if (there.content, there.rows) == (models.content_of(each.repeats), each.repeats.row_count)
        and _key_of(each.manifest) == _key_of(each.repeats)
    }
