"""The column types that every table shares."""

from dataclasses import dataclass
from enum import StrEnum


class ColumnType(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType


def folded(name: str) -> bytes:
    """Equal for names that DuckDB takes for the same. It folds only ASCII case, as bytes do."""
    return name.encode().lower()


def quoted(name: str) -> str:
    """A column's or a table's name, for SQL."""
    return '"{}"'.format(name.replace('"', '""'))
