"""Sources, the reports of their loads, and their kept-aside rows."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from lastgood.api.guards import Guard
from lastgood.api.loading import REPLACE, Loading
from lastgood.assets.schemas import AssetView
from lastgood.chassis.codes import OrNewer
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Body, Page, Shape
from lastgood.reader.columns import Column, ColumnType
from lastgood.reader.options import ReadOptions


class ReasonCount(Shape):
    reason: str
    count: int
    description: str


class Note(Shape):
    asset_id: str
    asset_name: str
    code: Annotated[
        Literal[
            "rows_short_of_file",
            "not_checked",
            "sheet_missing",
            "column_lost",
            "files_overlap",
            "files_unread",
            "commit_assumed",
            "reading_unsettled",
        ],
        OrNewer,
    ]
    severity: Annotated[Literal["material", "suspected"], OrNewer]
    title: str
    message: str
    reasons: list[ReasonCount] = []
    rows_kept_aside: int | None = None
    rows_stored: int | None = None
    """How many of the kept-aside rows can be downloaded."""
    can_download: bool = False
    can_mend: bool = False


class LoadReport(Shape):
    model_config = ConfigDict(extra="allow")

    rows_in_file: int | None
    """Null when it couldn't be counted."""
    rows_loaded: int
    rows_kept_aside: int
    checked: bool
    by_reason: dict[str, int]
    columns: list[Column]
    reading: dict[str, Any]
    warnings: list[dict[str, Any]]


class Options(Body):
    """One that is left out keeps its remembered value. Null forgets it, so that the file decides again."""

    delimiter: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    types: dict[str, ColumnType | None] | None = None
    currencies: dict[str, list[str]] | None = None
    all_text: bool | None = None
    footer_lines: int | None = None
    sheet: str | None = None
    all_rows: bool | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        self.for_reader()
        return self

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    def for_reader(self) -> ReadOptions:
        chosen = self.model_dump(by_alias=False, exclude_none=True)
        chosen["types"] = {column: type_ for column, type_ in (self.types or {}).items() if type_}
        return ReadOptions(**chosen)


class PutRight(Shape):
    at: datetime
    missed: int
    """Rows that were added or changed behind the cursor."""
    deleted: int


class Match(Shape):
    """A synced table's last proof that it equals its source, but for any rows that are kept aside or kept."""

    matched_at: datetime
    put_right: PutRight | None = None
    """What the latest comparison that found anything found."""


class SampleWords(Shape):
    encoding: str
    label: str
    words: list[str]


class Source(AssetView):
    version: int | None = None
    """Null, like the count and the report, until the first load finishes."""
    row_count: int | None = None
    columns: list[Column] = []
    notes: list[Note] = []
    report: LoadReport | None = None
    sample_words: list[SampleWords] = []
    """While the encoding is in doubt: as they were read, then in the other likely ones. Not under a row filter."""
    options: dict[str, Any] = {}
    file_name: str | None = None
    """Of its newest file."""
    file_count: int = 0
    file_sha256: str | None = None
    """Where one file replaced its rows. Not under a row filter."""
    loading: Loading = REPLACE
    loaded_at: datetime | None = None
    """When the current version was published."""
    data_as_of: datetime | None = None
    """When its rows last changed."""
    checked_at: datetime | None = None
    """When a load or a sync last succeeded, even if it changed no row."""
    last_match: Match | None = None
    """For a table of a database."""
    sheet: str | None
    connector_id: str | None
    """The connector that fills it."""
    opens_connector: bool
    """Whether you can open that."""
    trouble: str | None
    """Why it may be out of date, as a receipt's cause."""
    is_damaged: bool = False
    """A stored file of its rows is lost or damaged."""
    fails_a_check: bool = False
    """Its rows have not passed one of its declared checks."""
    held_job_id: str | None
    """The load that waits for Release or Discard."""
    guard: Guard
    last_load_failed: bool
    notify_kept_aside: bool
    last_job: Job | None


class KeptAsideRow(Shape):
    line: int
    column: str | None
    error: str
    reason: str
    raw: str
    original: str | None = Field(None, exclude_if=lambda text: text is None)
    """What the file has, if `raw` is a fix that is still unreadable."""
    file_id: str | None = Field(None, exclude_if=lambda text: text is None)
    file_name: str | None = Field(None, exclude_if=lambda text: text is None)
    """Given where files are added to the table. `line` is that file's."""

    @property
    def can_restore(self) -> bool:
        return self.reason in ("totals_row", "note_row")


class KeptAsidePage(Page[KeptAsideRow]):
    version: int
    """The one that these rows belong to, to send with their fixes. 0 before the first load."""


class CheckedFix(Shape):
    line: int
    file_id: str | None = Field(None, exclude_if=lambda text: text is None)
    ok: bool
    reason: str | None = None
    column: str | None = None
    error: str | None = None
    values: dict[str, Any] | None
    """By column, as they would be stored. Null unless the row would land."""


class CheckedFixes(Shape):
    version: int
    rows: list[CheckedFix]
