"""What reading a file gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


class FileRefused(Exception):
    """The file gives no table. The message names the cause and quotes no cell."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


@dataclass(frozen=True)
class TableRead:
    """One table: a whole text file, or one sheet of a workbook."""

    sheet: str | None
    report: dict[str, Any]
    """The load report, as the API shows it."""
    data_files: list[Path]
    """At least one Parquet file; the rows are in file order."""
    kept_aside_file: Path | None
    memory: dict[str, Any]
    """What this file settled, as JSON, to hand to the next load of the same table."""
