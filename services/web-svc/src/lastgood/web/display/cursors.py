"""Which column to offer as a table's cursor. One that doesn't rise with every change misses updates, so none is guessed."""

import re

from lastgood.api.connectors import FoundTable
from lastgood.reader.columns import ColumnType

_LAST_CHANGE = re.compile(
    r"(sys|system|row|record|last|date|time|dt|ts){0,3}"
    r"(updated?|upd|modified|modify|modification|mod|changed?|edited|edit|write|mtime)"
    r"(at|on|date|time|stamp|dt|ts|utc|gmt){0,3}"
)
_FINEST_FIRST = [ColumnType.TIMESTAMP, ColumnType.DATE, ColumnType.INTEGER, ColumnType.TEXT]


def likely_cursor(table: FoundTable) -> str | None:
    """`updated_at`, `LastModifiedDate`, or in `orders` `order_updated_at`. Never `created_at` or `password_changed_at`."""
    own = _letters(table.name.rpartition(".")[2])
    found = [
        column
        for column in table.columns
        for prefix in ("", own, own.removesuffix("s"))
        if column.type in _FINEST_FIRST and _LAST_CHANGE.fullmatch(_letters(column.name).removeprefix(prefix))
    ]
    return min(found, key=lambda each: _FINEST_FIRST.index(each.type)).name if found else None


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
