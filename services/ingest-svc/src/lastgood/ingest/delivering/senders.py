"""What a connector or a destination should have at its warehouse now, with its owner's present rights.

Events are only hints to look at this again, so it doesn't matter whether they come late, twice or out of order.
"""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from lastgood.api.connectors import TableError
from lastgood.assets.context import Context
from lastgood.assets.owners import by_service
from lastgood.assets.schemas import Access, Asset, AssetKind, Contact, Reliance
from lastgood.chassis.db.database import Reader, Row
from lastgood.chassis.errors import Unavailable
from lastgood.ingest.connectors.models import stored_visit, tables_of
from lastgood.ingest.destinations import models
from lastgood.ingest.destinations.models import StoredDestination
from lastgood.ingest.destinations.schemas import Held
from lastgood.ingest.syncing.schemas import TableChoice
from lastgood.ingest.systems.location import Location
from lastgood.tables import versions
from lastgood.tables.sql.binding import current_versions
from lastgood.tables.versions import Version
from lastgood.tables.withholding import withheld


@dataclass(frozen=True)
class Offer:
    """One of its tables."""

    name: str
    version: Version | None = None
    """None if it has none, or its service didn't answer."""
    content: str | None = None
    """A digest of the rows that should be there."""
    choice: TableChoice | None = None
    """Of a connector's table."""
    access: Access | None = None
    """The owner's, to a destination's table."""
    refusal: TableError | None = None
    is_withheld: bool = False


@dataclass(frozen=True)
class Sender:
    """A destination, which has no way to its warehouse but the delivery job."""

    asset: Asset
    row: Row
    destination: StoredDestination
    offers: dict[str, Offer]
    held: dict[str, Held]

    needs_trust: ClassVar = True
    """A delivery fails if `lastgood_trust` can't be written."""

    def is_level(self, table_id: str) -> bool:
        content = self.offers[table_id].content
        return content is not None and table_id in self.held and self.held[table_id].content == content

    @property
    def digest(self) -> str:
        """It changes when there is something new to try."""
        return _digest(
            [(id_, each.content, each.refusal, each.is_withheld) for id_, each in self.offers.items()]
        )

    @property
    def owed(self) -> list[str]:
        """The tables that a delivery would send, or would fail for."""
        return [
            id_
            for id_, each in self.offers.items()
            if each.refusal or (each.version and not each.is_withheld and not self.is_level(id_))
        ]

    def is_due(self, *, has_failed: bool) -> bool:
        """A delivery should start by itself."""
        return has_failed or bool(self.owed)

    def to_send(self, *, is_asked: bool) -> Collection[str]:
        """Unless a person asks, tables that are level are left alone."""
        return self.offers if is_asked else self.owed

    def source(self, context: Context) -> Location | None:
        """The database that its rows come from."""
        return None

    async def as_delivered(self, context: Context) -> Self:
        """With what its warehouse is now known to hold."""
        async with context.db.read() as db:
            return replace(self, held=await models.held(db, self.asset.id, self.destination.address))


class ConnectorSender(Sender):
    """Its syncs deliver, and publish only what the warehouse has taken. The delivery job puts right what they leave."""

    needs_trust = False

    def is_due(self, *, has_failed: bool) -> bool:
        """After a restore its warehouse may have later rows, so it waits for a sync."""
        is_restored = any(self.held[id_].restored_at for id_ in self.offers.keys() & self.held.keys())
        return (has_failed and not is_restored) or any(
            not self.is_level(id_) if offer.version else held.may_have_first_rows
            for id_, offer in self.offers.items()
            if (held := self.held.get(id_)) and held.is_followed
        )

    def to_send(self, *, is_asked: bool) -> Collection[str]:
        return self.offers

    def source(self, context: Context) -> Location:
        return stored_visit(context, self.row).location


def refusal_of(owner: Contact, access: Access | None, before: Reliance) -> TableError | None:
    """`before` is the access that the table was last delivered or chosen with."""
    if not owner.active:
        message = "The destination's owner is deactivated. An admin can hand it over."
        return TableError(code="owner_deactivated", message=message)
    if not owner.download_tables:
        message = "An admin has turned off Download tables for the role of the destination's owner."
        return TableError(code="download_not_allowed", message=message)
    if access is None:
        message = "The destination's owner can't open this table. Share it with them, or remove it."
        return TableError(code="rights_changed", message=message)
    if before.user_id != owner.id and not before.covers(access.reliance(owner.id)):
        message = "The destination's new owner sees rows that the last one didn't. To send those too, press Deliver now."
        return TableError(code="wider_rights", message=message)
    return None


async def sender_of(context: Context, sender_id: str) -> Sender | None:
    """None if it is deleted, or delivers nowhere."""
    asset = (await context.catalog.describe([sender_id])).get(sender_id)
    async with context.db.read() as db:
        row = await models.sender_row(db, sender_id)
        if not (asset and row and (destination := models.destination_of(row))):
            return None
        held = await models.held(db, sender_id, destination.address)
        if asset.kind is AssetKind.CONNECTOR:
            return ConnectorSender(asset, row, destination, await _synced_offers(db, sender_id), held)
        chosen = await models.chosen(db, sender_id)
    return Sender(asset, row, destination, await _offers(context, asset.owner_id, chosen), held)


async def _synced_offers(db: Reader, connector_id: str) -> dict[str, Offer]:
    choices = (await tables_of(db, [connector_id]))[connector_id]
    offers = {id_: Offer(choice.name, choice=choice) for id_, choice in choices.items()}
    for id_, version in (await versions.current(db, choices)).items():
        offers[id_] = replace(offers[id_], version=version, content=models.content_of(version))
    return offers


async def _offers(context: Context, owner_id: str, chosen: Sequence[Row]) -> dict[str, Offer]:
    if not chosen:
        return {}
    catalog, ids = context.catalog, [each.table_id for each in chosen]
    owner, accesses = (await catalog.contacts([owner_id]))[owner_id], await catalog.accesses(owner_id, ids)
    live = accesses if len(accesses) == len(ids) else await catalog.describe(ids)
    current = await _current(context, accesses)
    closed = await withheld(catalog, {id_: each.provenance for id_, each in current.items()})
    offers = {}
    for row in (each for each in chosen if each.table_id in live):
        access, version = accesses.get(row.table_id), current.get(row.table_id)
        if refusal := refusal_of(owner, access, Reliance.model_validate(row.reliance)):
            offers[row.table_id] = Offer(row.name, refusal=refusal)
        elif access:
            content = _content(version, access) if version else None
            offers[row.table_id] = Offer(
                access.asset.name, version, content, access=access, is_withheld=row.table_id in closed
            )
    return offers


async def _current(context: Context, table_ids: Collection[str]) -> dict[str, Version]:
    """A service that is down holds up no other's tables."""
    found: dict[str, Version] = {}
    for ids in by_service(table_ids).values():
        with suppress(Unavailable):
            found |= await current_versions(context.peers, ids)
    return found


def _content(version: Version, access: Access) -> str:
    """A row filter can read the clock, so it is applied afresh to each version."""
    filtered = None if access.is_whole else (access.row_filters, version.version)
    return _digest((models.content_of(version), version.columns, version.details.get("value"), filtered))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
