"""The rules for how a database table is synced this time."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from lastgood.api.connectors import Field, FoundTable, LoadType
from lastgood.api.sources import Match
from lastgood.chassis.errors import Problem
from lastgood.ingest.syncing.names import column_names, match
from lastgood.ingest.syncing.schemas import SyncState, TableChoice
from lastgood.ingest.systems.database import Since
from lastgood.reader.columns import ColumnType

VALID_FROM, VALID_TO, IS_CURRENT = HISTORY_COLUMNS = ("valid_from", "valid_to", "is_current")
NUMBERS = (ColumnType.INTEGER, ColumnType.DECIMAL)


@dataclass(frozen=True)
class Plan:
    state: SyncState
    """What the next version will remember, but for what reading finds out."""
    is_full: bool
    since: Since | None
    note: str | None
    reads_all: bool = False
    """The cursor's records are not enough, though the table isn't loaded afresh."""

    @property
    def keeps_rows(self) -> bool:
        """Those of a deleted key, which the source can't give again."""
        return self.state.load_type is LoadType.SCD2 or self.state.keeps_deleted

    def outlives(self, before: SyncState | None) -> bool:
        """Whether the stored rows stay through a full load."""
        if before is None or not self.keeps_rows:
            return False
        return (before.load_type, [before.names[each] for each in before.key]) == (
            self.state.load_type,
            self.key,
        )

    @property
    def fields(self) -> list[Field]:
        """Under our names."""
        return [each.model_copy(update={"name": self.state.names[each.name]}) for each in self.state.fields]

    @property
    def key(self) -> list[str]:
        return [self.state.names[each] for each in self.state.key]

    @property
    def cursor(self) -> Field | None:
        name = self.state.cursor and self.state.names[self.state.cursor]
        return next((each for each in self.fields if each.name == name), None)


def key_and_cursor(choice: TableChoice, table: FoundTable) -> tuple[list[str], Field | None]:
    """Refuses a choice that could never work."""
    fields = {each.name: each for each in table.columns}

    def column(wanted: str) -> str:
        if (name := match(wanted, fields)) is None:
            raise Problem("column_missing", f"{table.name} has no column named {wanted}.")
        return name

    if choice.load_type is LoadType.FULL:
        return [column(each) for each in choice.key or () if match(each, fields)] or table.key, None
    key = list(dict.fromkeys(map(column, choice.key or table.key)))
    cursor = fields[column(choice.cursor)] if choice.cursor else None
    if cursor and cursor.type in (ColumnType.FLOAT, ColumnType.BOOLEAN):
        raise Problem(
            "invalid_cursor_column",
            f"{cursor.name} is a {cursor.type} column. A cursor is a timestamp, a date or an exact number.",
        )
    return key, cursor


def require_history(choice: TableChoice, key: list[str]) -> None:
    if choice.load_type is LoadType.SCD2 and not (key and choice.cursor):
        raise Problem(
            "history_impossible",
            f"{choice.name} needs a key and a cursor to keep a history. Choose them, or another load type.",
        )


def is_comparison_due(choice: TableChoice, last: Match | None, now: datetime) -> bool:
    every = choice.compare_every_seconds or 0
    return last is None or not 0 <= (now - last.matched_at).total_seconds() < every


def plan_for(
    choice: TableChoice, table: FoundTable, origin: str, before: SyncState | None, full: bool
) -> Plan:
    keeps_by_primary_key = choice.load_type is LoadType.INCREMENTAL and choice.keep_deleted and not choice.key
    if before and (
        before.load_type is LoadType.SCD2 or (before.load_type is choice.load_type and keeps_by_primary_key)
    ):
        # Rows that the source can't give again must outlive its primary key.
        choice = choice.model_copy(update={"key": before.key})
    key, cursor = key_and_cursor(choice, table)
    load_type = choice.load_type if key and cursor else LoadType.FULL
    known = (
        before.names if before and (load_type is LoadType.SCD2) == (before.load_type is LoadType.SCD2) else {}
    )
    names = column_names(
        (each.name for each in table.columns), known, HISTORY_COLUMNS if load_type is LoadType.SCD2 else ()
    )
    keeps_deleted = load_type is LoadType.INCREMENTAL and bool(choice.keep_deleted)
    state = SyncState(
        origin=origin,
        load_type=load_type,
        key=key,
        cursor=cursor.name if cursor and key else None,
        is_log=choice.change_log,
        keeps_deleted=keeps_deleted,
        has_removed=before is not None and before.has_removed and not keeps_deleted,
        fields=table.columns,
        names=names,
        judged_columns=[names[each.name] for each in table.columns],
    )
    if load_type is LoadType.FULL:
        lacks = "key" if not key else "cursor"
        note = (
            None if choice.load_type is LoadType.FULL else f"It has no {lacks}, so it always loads in full."
        )
        return Plan(state, True, None, note)
    if before and (before.load_type is LoadType.SCD2 or keeps_deleted):
        state = state.model_copy(update={"fields": _with_grown_scales(before, state)})
    if before is None or full:
        return Plan(state, True, None, None if before else "The first sync is a full load.")
    if why := _why_reload(before, state):
        return Plan(state, True, None, f"It was loaded in full, because {why}.")
    assert cursor
    return _increment(before, state, cursor, choice.look_back)


def _why_reload(before: SyncState, now: SyncState) -> str | None:
    if before.origin != now.origin:
        return "the connector's address changed"
    if (before.load_type, before.key, before.cursor) != (now.load_type, now.key, now.cursor):
        return "its load type, key or cursor changed"
    for was, field in _pairs(before, now):
        # The database rounds to a smaller scale, and no cursor moves.
        is_rounded = field.enforced and field.scale < was.scale
        if is_rounded or (was.type, was.zoned) != (field.type, field.zoned):
            return f"the type of {field.name} changed"
    if not set(before.lost_columns).isdisjoint(now.judged_columns):
        return "a column that was dropped has come back"
    return None


def _pairs(before: SyncState, now: SyncState) -> list[tuple[Field, Field]]:
    """Each column as it was and as it is, matched by our name, which outlives a change of case."""
    had = {before.names[each.name]: each for each in before.fields}
    return [(had.get(now.names[each.name], each), each) for each in now.fields]


def _with_grown_scales(before: SyncState, now: SyncState) -> list[Field]:
    """Stored rows can need more places than any that the source has now."""
    return [
        field.model_copy(update={"scale": max(field.scale, was.scale)})
        if field.type is ColumnType.DECIMAL and not field.enforced
        else field
        for was, field in _pairs(before, now)
    ]


def _increment(before: SyncState, state: SyncState, cursor: Field, look_back: float) -> Plan:
    had = [before.names[each.name] for each in before.fields]
    update = {
        "fields": _with_grown_scales(before, state),
        "position": before.position,
        "judged_columns": [each for each in before.judged_columns if each in state.judged_columns],
        "lost_columns": [each for each in (*before.lost_columns, *had) if each not in state.judged_columns],
    }
    since = None if before.position is None else _since(cursor, before.position, look_back)
    # Other columns give every record another hash, and other rules give stored rows another fate.
    reads_all = set(state.judged_columns) != set(had) or (
        (state.is_log, state.keeps_deleted) != (before.is_log, before.keeps_deleted)
    )
    note = "Rows that the source deletes are kept." if state.keeps_deleted else None
    return Plan(state.model_copy(update=update), False, since, note, reads_all)


def _since(cursor: Field, position: str, look_back: float) -> Since | None:
    """A transaction can commit after a sync with a stamp from before it, so each sync starts a little early."""
    if cursor.type in NUMBERS:
        return Since(cursor, Decimal(math.floor(Fraction(position) - Fraction(look_back))))
    moment = datetime.fromisoformat(position).replace(tzinfo=None)
    # No database compares times as early as a placeholder such as year 1.
    return Since(cursor, moment - timedelta(seconds=look_back)) if moment.year > 1900 else None
