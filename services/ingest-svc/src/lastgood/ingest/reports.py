"""What a source's version records about the load that made it."""

from typing import Any

from pydantic import ConfigDict

from lastgood.chassis.shapes import Shape
from lastgood.tables.columns import Column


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


class LoadDetails(Shape):
    report: LoadReport
    file_name: str
    options: dict[str, Any]
    memory: dict[str, Any]
    """The readings that this file, or an earlier one, settled."""
    sheets: list[str] | None = None
    """All that were read with this one, if the file was a workbook."""
    sync_state: dict[str, Any] | None = None
    """Given if a connector made this version."""
    is_increment: bool = False
    connector_owner_id: str | None = None
