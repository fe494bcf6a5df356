"""A destination as the API takes and gives it, and what passes between a delivery and its child process."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from lastgood.api.connectors import DestinationKind, LoggedError, TableError
from lastgood.api.receipts import State
from lastgood.chassis.schemas import Body, Shape
from lastgood.ingest.systems.location import Location, Reach
from lastgood.reader.columns import ColumnType

DELIVERY_TIME = "%Y%m%dT%H%M%SZ"


def new_delivery_id(now: datetime) -> str:
    return f"{now.astimezone(UTC):{DELIVERY_TIME}}-{secrets.token_hex(4)}"


class NewDestination(Body):
    kind: DestinationKind
    url: Annotated[str, Field(min_length=1, max_length=20_000)] | None = None
    """In a change, leave it out to keep the one that is stored."""
    error_tables: bool = False


class Kind(Shape):
    """A column's type. An integer has 64 bits, a decimal up to 38 digits, and a timestamp microseconds."""

    type: ColumnType
    scale: int = 0
    zoned: bool = False
    """A timestamp that is an instant, in UTC."""


class Layout(Shape):
    """How one table is laid out there. Names are kept once given, whatever comes and goes around them."""

    table: str
    error_table: str
    names: dict[str, str]
    """Theirs for each column of ours that it has ever had."""
    columns: dict[str, Kind]
    identity: list[str] = []
    retired: list[str] = []
    """Columns that we filled, until they are known to have been dropped."""

    @property
    def renamed(self) -> dict[str, str]:
        return {
            ours: theirs for ours, theirs in self.names.items() if ours != theirs and theirs in self.columns
        }


class TrustRow(Shape):
    """A row of `lastgood_trust`."""

    asset_id: str
    table_name: str
    version: int | None
    trust: State
    causes: str | None
    message: str | None
    data_as_of: datetime | None
    delivered_at: datetime | None

    @classmethod
    def of(cls, table_id: str, held: "Held", trust: State, causes: str | None, message: str | None) -> Self:
        return cls(
            asset_id=table_id,
            table_name=held.layout.table,
            version=held.version,
            trust=trust,
            causes=causes,
            message=message,
            data_as_of=held.data_as_of,
            delivered_at=held.delivered_at,
        )


class Held(Shape):
    """What the destination's table holds."""

    layout: Layout
    content: str | None
    """A digest of the version's files. None from just before a switch until it is known to have been made."""
    rows: int | None = None
    stamp: str | None = None
    """The destination's, which shows whether anyone has changed a row since."""
    delivered_at: datetime | None = None
    is_inherited: bool = False
    """Only its names are known, from an earlier address. Nothing has been delivered to this one."""
    is_marked: bool = False
    """The table was given our mark, so one there without it may be another."""
    deliveries: list[str] = []
    """The ids of ours that its mark may name."""
    restored_at: datetime | None = None
    """When this was restored from a backup, if nothing has been delivered since."""
    wanted: int | None = None
    """The rows that it was sent, with those that it refused."""
    version: int | None = None
    """The last that is known to have these rows. A sync's has no number until it is published."""
    data_as_of: datetime | None = None
    told: TrustRow | None = None
    """What `lastgood_trust` is known to say of it."""
    was_told: bool = False
    """`lastgood_trust` has ever had a row for it."""
    began_empty: bool = False
    """The table had no rows before our first, so emptying it loses nothing of anyone's."""

    @property
    def is_followed(self) -> bool:
        """A connector's table is kept level from its first switch at this address, or its first since a restore."""
        return not (self.is_inherited or self.restored_at)

    @property
    def may_have_first_rows(self) -> bool:
        """While it has no version, they are those of a sync that didn't publish."""
        return self.began_empty and self.rows != 0 and self.is_followed

    @property
    def lacking(self) -> int:
        return self.wanted - self.rows if self.wanted and self.rows is not None else 0

    def in_doubt(self) -> Self:
        unknown = ("content", "rows", "stamp", "delivered_at", "version", "data_as_of", "told")
        return self.model_copy(update=dict.fromkeys(unknown) | {"began_empty": False})


@dataclass(frozen=True)
class Rows:
    content: str
    parts: list[Path]


NO_ROWS = Rows("none", [])
"""Empties a table, which keeps its columns."""


@dataclass(frozen=True)
class Shipment:
    source_id: str
    name: str
    wanted_name: str
    key: list[str]
    rows: Rows | None
    """None if the table has failed or is held, so that only its errors are delivered."""
    upserted_into: Rows | None
    """Given if `rows` came from these by an upsert, in which a refused record fails the table."""
    held: Held | None
    deliveries: list[str] = field(default_factory=list)
    """As in `held`, but by any address."""
    rivals: list[str] = field(default_factory=list)
    """The deliveries of this table by other senders that still have it."""

    @property
    def is_vouched_for(self) -> bool:
        """`lastgood_trust` there may name the version that its rows are now."""
        return bool(self.held and self.held.was_told and not self.held.is_inherited)


@dataclass(frozen=True)
class Target:
    kind: DestinationKind
    url: str = field(repr=False)
    reach: Reach


@dataclass(frozen=True)
class Telling:
    rows: list[TrustRow]
    changed: set[str]
    """The ids of the tables whose rows are written, unless `lastgood_trust` has to be made."""
    held: dict[str, Held]
    staging: str
    at: datetime


@dataclass(frozen=True)
class Delivery:
    target: Target
    shipments: list[Shipment]
    prefix: str
    """Of every staging table that this sender has ever made."""
    id: str
    """No other attempt has it, here or in a copy of this installation."""
    taken: list[str]
    """The names there of the sender's other tables."""
    source: Location | None = None
    """The database that the rows were read from, whose own tables are never taken over."""
    resends: bool = False
    """A table that lacks rows which were refused is delivered again, though it has no new version."""
    takes_over: bool = False
    """Even a table that a copy of this installation has written since."""


class Staged(Shape):
    source_id: str
    layout: Layout | None = None
    staging: str | None = None
    """None if there is nothing to switch."""
    key: list[str] = []
    """Theirs. Given to merge, and empty to replace."""
    removed: str | None = None
    """The staging table of the keys that a merge removes."""
    expected: tuple[int, int] | None = None
    """The least and the most rows that a merge may leave."""
    is_new: bool = False
    """There was no such table when its rows were staged."""
    began_empty: bool = False
    is_marked: bool = False
    follows: str | None = None
    """The delivery that its mark named when its rows were staged."""
    refused: int = 0
    wanted: int = 0
    """The rows of its version, with all that were ever refused."""
    errors: list[LoggedError] = []
    error: TableError | None = None
    error_table_error: TableError | None = None
    rows: int | None = None
    """In the table there, once that is known."""
    stamp: str | None = None
    was_changed: bool = False
    """Someone had changed its rows there."""


@dataclass(frozen=True)
class Switching:
    delivery: Delivery
    staged: list[Staged]
    errors: dict[str, list[LoggedError]] | None
    """For the error tables, by source id. None if they are off."""
    integration_name: str
    run_at: datetime
    now: datetime
