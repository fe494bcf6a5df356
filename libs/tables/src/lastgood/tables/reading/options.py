"""What a person can say about how to read a file, and the limits that an operator sets.

These are plain dataclasses so that `lastgood check` starts without importing Pydantic.
"""

from dataclasses import dataclass, field
from typing import Literal

from lastgood.tables.columns import ColumnType


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left unset is worked out from the file. An impossible value raises ValueError."""

    delimiter: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    types: dict[str, ColumnType] = field(default_factory=dict)
    all_text: bool = False
    footer_lines: int = 0


@dataclass(frozen=True)
class Limits:
    max_file_bytes: int = 5 * 1024**3
    max_columns: int = 5_000
    max_record_bytes: int = 16 * 1024**2
