"""The events that services raise. A field may be added with a default; none is ever taken away."""

from datetime import datetime
from typing import ClassVar

from lastgood.chassis.assets import AssetKind
from lastgood.chassis.shapes import Shape

_ASSET_OWNERS = ("ingest",)


class Event(Shape):
    event_type: ClassVar[str]
    producers: ClassVar[tuple[str, ...]]

    organization_id: str
    asset_id: str


class AssetChanged(Event):
    """An asset was created or changed."""

    event_type = "asset.changed"
    producers = _ASSET_OWNERS

    kind: AssetKind
    name: str


class AssetDeleted(Event):
    """An asset is gone for good. Its id is never used again."""

    event_type = "asset.deleted"
    producers = _ASSET_OWNERS


class TablePublished(Event):
    """A new version of a table became the one that readers see."""

    event_type = "table.published"
    producers = _ASSET_OWNERS

    version: int
    job_id: str
    requested_by: str | None
    published_at: datetime
    row_count: int


class RowsKeptAside(Event):
    """A load finished with rows that could not be read. It carries counts, never the rows."""

    event_type = "rows.kept_aside"
    producers = ("ingest",)

    version: int
    job_id: str
    rows_in_file: int
    rows_loaded: int
    rows_kept_aside: int
    by_reason: dict[str, int]
