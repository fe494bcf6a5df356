"""What passes between the sync job and its child process."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import pydantic

from lastgood.api.connectors import Field, LoadType, LoggedError, TableError, TableResult
from lastgood.api.sources import LoadReport, Match, Options
from lastgood.chassis.schemas import Body, Name, Shape
from lastgood.ingest.syncing.odd_values import StandIn
from lastgood.ingest.systems.location import Location, Reach
from lastgood.reader.options import Limits

LOOK_BACK = 3600
HASHES, PACKS, FILE_LIST = "hashes", "folder/pack-", "folder/list"
"""Names of a version's attachments. The first two are followed by a number."""

SourceName = Annotated[str, pydantic.StringConstraints(min_length=1, max_length=1000)]


class TableChoice(Body):
    name: SourceName
    as_: Name | None = pydantic.Field(
        None, alias="as", description="The source's name; by default the table's"
    )
    load_type: LoadType = LoadType.FULL
    key: list[SourceName] | None = pydantic.Field(
        None, max_length=32, description="By default the primary key"
    )
    cursor: SourceName | None = None
    look_back: float = pydantic.Field(
        LOOK_BACK,
        ge=0,
        le=1e9,
        description="How far before the stored cursor each sync starts: in seconds, or in a number cursor's own units",
    )
    change_log: bool = pydantic.Field(
        False, description="A key has a record for each of its changes, and the newest wins"
    )
    keep_deleted: bool | None = pydantic.Field(
        None,
        description="Whether an incremental table keeps rows that the source deletes. If null, its first removal is held",
    )
    compare_every_seconds: int | None = pydantic.Field(
        None,
        ge=0,
        le=86_400,
        description="How long it may go uncompared with its source. If null, every sync compares",
    )
    options: Options | None = pydantic.Field(
        None, description="How to read a file. A database's table takes `types` and `allText`"
    )
    columns: list[SourceName] | None = pydantic.Field(
        None,
        min_length=1,
        max_length=5000,
        description="By default all that it may read",
    )
    accept_row_policy: bool = pydantic.Field(
        False, description="Sync the rows that a row policy shows, and take those that it hides for deleted"
    )
    file_column: Name | None = pydantic.Field(None, description="A column to add, for each row's file")
    keep_copies: bool = pydantic.Field(False, description="Count a file that has just the rows of another")

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class SyncState(Shape):
    """Stored with each version, so that the cursor can never run ahead of the data."""

    origin: str = ""
    """The address that the rows came from."""
    load_type: LoadType = LoadType.FULL
    key: list[str] = []
    cursor: str | None = None
    is_log: bool = False
    keeps_deleted: bool = False
    has_removed: bool = False
    """A sync has removed rows that the source deleted, so later removals need no release."""
    position: str | None = None
    """The highest value of the cursor that has been loaded."""
    fields: list[Field] = []
    names: dict[str, str] = {}
    """Our name for each column that the table has ever had."""
    judged_columns: list[str] = []
    """Those that the last full load read, and so those that its rejected records have."""
    lost_columns: list[str] = []
    """Those that the source has dropped since then."""
    stand_ins: dict[str, dict[StandIn, int]] = {}
    """By column, the values that arrived as others, as counted by the latest read that had any."""
    memory: dict[str, Any] = {}
    """What a file's reader settled."""


class NewVersion(Shape):
    parts: list[Path]
    rejected: Path | None = None
    kept_aside: Path | None
    report: LoadReport
    state: SyncState
    is_increment: bool = False
    hashes: list[Path] = []
    file_list: Path | None = None
    packs: list[Path] = []
    """Of a folder: what it remembers of its files, and the stored files that the next sync may use again."""
    first_removal: int = 0
    current_rows: tuple[int, int] | None = None
    """Of a history that closed deleted keys: before and after."""

    @property
    def attachments(self) -> dict[str, Path]:
        named = {"keptAside": self.kept_aside, "rejected": self.rejected, FILE_LIST: self.file_list}
        numbered = {
            f"{prefix}{number:06}": path
            for prefix, paths in ((HASHES, self.hashes), (PACKS, self.packs))
            for number, path in enumerate(paths)
        }
        return {name: path for name, path in named.items() if path} | numbered


class TableOutcome(Shape):
    result: TableResult
    errors: list[LoggedError] = []
    version: NewVersion | None = None
    """None if the table failed, or had nothing new."""
    match: Match | None = None


@dataclass(frozen=True)
class TableTask:
    source_id: str
    choice: TableChoice
    state: SyncState | None
    parts: list[Path]
    rejected: Path | None
    out: Path
    is_damaged: bool = False
    """A file of the version before is lost or damaged, and isn't given."""
    hashes: Sequence[Path] = ()
    match: Match | None = None
    file_list: Path | None = None
    packs: Sequence[Path] = ()
    """These two are given only if every file of the version before is whole."""

    def result(self, status: str, **more: Any) -> TableResult:
        return TableResult.model_validate(
            {"name": self.choice.name, "source_id": self.source_id, "status": status, **more}
        )

    def failure(self, code: str, message: str) -> TableOutcome:
        return TableOutcome(
            result=self.result("failed", error=TableError(code=code, message=message)),
            errors=[
                LoggedError(
                    table=self.choice.name, key=None, error_type="table_error", cause=code, message=message
                )
            ],
        )


@dataclass(frozen=True)
class Visit:
    """All that is needed to reach a connector's system."""

    location: Location
    reach: Reach
    limits: Limits


@dataclass(frozen=True)
class SyncTask:
    visit: Visit
    tables: list[TableTask]
    full: bool
    now: datetime
