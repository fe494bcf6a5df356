"""Syncs one table of a database: read it, judge its records, and write the files of its next version."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import polars as pl

from lastgood.api.connectors import FoundTable, LoadType, LoggedError, TableError, TableResult
from lastgood.api.sources import Match, PutRight
from lastgood.chassis.errors import Problem
from lastgood.chassis.words import counted
from lastgood.ingest.syncing import changes, rejections
from lastgood.ingest.syncing.alignment import align
from lastgood.ingest.syncing.changes import Rules
from lastgood.ingest.syncing.column_choice import value_warnings
from lastgood.ingest.syncing.conversion import stamp_of
from lastgood.ingest.syncing.parts import PLACE, ROW, Parts
from lastgood.ingest.syncing.plan import (
    HISTORY_COLUMNS,
    IS_CURRENT,
    NUMBERS,
    VALID_FROM,
    VALID_TO,
    is_comparison_due,
    plan_for,
)
from lastgood.ingest.syncing.reading import Reading
from lastgood.ingest.syncing.reporting import logged, logged_for, report_of, require_within_limits
from lastgood.ingest.syncing.schemas import NewVersion, SyncTask, TableOutcome, TableTask
from lastgood.ingest.systems.database import Database
from lastgood.reader.columns import ColumnType
from lastgood.reader.reasons import KEPT_ASIDE_CAP
from lastgood.reader.records.checks import key_text
from lastgood.reader.report import ReadWarning


class DatabaseTable:
    def __init__(self, sync: SyncTask, task: TableTask, found: FoundTable, *, must_reload: bool) -> None:
        require_within_limits([each.name for each in found.columns], sync.visit.limits.max_columns)
        self._sync, self._task, self._found = sync, task, found
        self._plan = plan_for(
            task.choice, found, sync.visit.location.shown, task.state, sync.full or must_reload
        )
        self._load_type = self._plan.state.load_type
        if task.is_damaged and not sync.full:
            self._plan = replace(self._plan, note="It was loaded in full, because a stored file was damaged.")
        now = self._plan.state
        self._is_merged = not self._plan.is_full or self._plan.outlives(task.state)
        if self._is_merged and task.is_damaged and not task.parts:
            what, way = (
                ("kept rows", "stop keeping them")
                if now.keeps_deleted
                else ("history", "change its load type")
            )
            message = (
                f"A stored file of its {what} is missing or damaged, and the source can't give that again."
            )
            raise Problem("file_lost", f"{message} Put the file back, roll back, or {way}.")
        self._current_rows: tuple[int, int] | None = None
        self._counts: Counter[str] = Counter()
        self._table = Parts(task.out / "rows", task.parts, self._plan.key)

    def read(self, database: Database, reference: str, report: Callable[[int, float], None]) -> None:
        sync, task = self._sync, self._task
        self._reading = Reading(self._plan, task, self._found, sync.visit.limits.max_record_bytes, report)
        self._reading.run(database, reference, compares=is_comparison_due(task.choice, task.match, sync.now))
        self._staged = self._reading.staged

    def finish(self) -> TableOutcome:
        staged, plan = self._staged, self._plan
        is_keyed = self._load_type is not LoadType.FULL
        if (
            is_keyed
            and not plan.state.is_log
            and (repeats := next(staged.hashes.repeated(), None)) is not None
        ):
            return self._not_unique(repeats)
        rejected = self._newly_rejected()
        failed = 0 if rejected is None else int(rejected.select(pl.len()).collect().item())
        errors = [] if rejected is None else self._error_log(rejected)
        self._counts.update(read=staged.read, failed=failed)
        if failed and (not plan.is_full or failed == staged.read):
            return self._refusal(failed, errors)
        repeated = staged.drop_repeats(self._rules) if is_keyed and plan.state.is_log else 0
        known = staged.failed - failed
        self._counts.update(repeated=repeated, still_rejected=known, unchanged=repeated + known)
        expected_rows = self._merge()
        result = self._result("completed_with_errors" if failed else "completed")
        return TableOutcome(
            result=result, errors=errors, version=self._version(expected_rows), match=self._match()
        )

    @cached_property
    def _rules(self) -> Rules:
        cursor = self._plan.cursor
        assert cursor
        return Rules(
            key=self._staged.hashes.identity,
            cursor=cursor.name,
            stamp=stamp_of(cursor),
            newest_wins=self._plan.state.is_log and not self._reading.is_whole,
            since=self._plan.since and self._plan.since.value,
        )

    def _newly_rejected(self) -> pl.LazyFrame | None:
        if not self._staged.failed:
            return None
        found = self._staged.rejected.scan()
        if self._plan.is_full or self._task.rejected is None:
            return found
        return rejections.not_among(found, self._known_rejections, self._plan.state.judged_columns)

    @property
    def _known_rejections(self) -> pl.LazyFrame:
        assert self._task.rejected
        return pl.scan_parquet(self._task.rejected, glob=False)

    def _error_log(self, rejected: pl.LazyFrame) -> list[LoggedError]:
        first = rejected.head(KEPT_ASIDE_CAP).select("key", "reason", "error").collect()
        stored: set[str] = set()
        if not self._plan.is_full and first.height:
            keys = self._table.scan().select(key_text(self._plan.key))
            stored = set(keys.join(first.lazy(), on="key", how="semi").collect()["key"])
        return [logged(self._found.name, *row, is_update=row[0] in stored) for row in first.iter_rows()]

    def _not_unique(self, repeats: pl.DataFrame) -> TableOutcome:
        key = ", ".join(self._plan.state.key)
        message = (
            f"Its key ({key}) isn't unique, so no row changed. Choose a key that tells its rows apart. "
            "If it is a log of changes, say so with changeLog, and each key's newest record is kept."
        )
        outcome = self._task.failure("key_not_unique", message)
        keys = self._staged.hashes.spellings(repeats.head(100)).select(key_text(self._plan.key))
        repeated = [
            logged_for(
                self._found.name, each, "key_not_unique", "Several records have this key.", is_update=False
            )
            for each in keys["key"].sort()
        ]
        return outcome.model_copy(update={"errors": [*outcome.errors, *repeated]})

    def _refusal(self, failed: int, errors: list[LoggedError]) -> TableOutcome:
        what = "None of its records could" if self._plan.is_full else f"{counted(failed, 'record')} could not"
        message = f"{what} be loaded, so no row changed. {errors[0].message}"
        return TableOutcome(
            result=self._result("failed", TableError(code=errors[0].cause, message=message)), errors=errors
        )

    def _result(self, status: str, error: TableError | None = None) -> TableResult:
        how = LoadType.FULL if self._plan.is_full else self._load_type
        matched = self._reading.has_matched and not error
        return self._task.result(
            status, load_type=how, note=self._plan.note, error=error, matched=matched, **self._counts
        )

    def _match(self) -> Match | None:
        last, reading, now = self._task.match, self._reading, self._sync.now
        if not reading.has_matched:
            return last
        found = PutRight(at=now, missed=self._counts["missed"], deleted=self._counts["deleted"])
        return Match(
            matched_at=now,
            put_right=found if found.missed or found.deleted else last.put_right if last else None,
        )

    def _merge(self) -> int:
        """Returns how many rows the table must now have, by the counts alone."""
        staged, has_history = self._staged, self._load_type is LoadType.SCD2
        if not self._is_merged:
            self._counts["deleted"] = self._removed_unasked()
            self._table = staged.rows
            self._counts["inserted"] = staged.read - staged.failed - self._counts["repeated"]
            if has_history:
                opening = self._opening(staged.rows.schema)
                staged.rows.rewrite(lambda rows: rows.with_columns(opening))
            return self._counts["inserted"]
        rules = self._aligned(has_history)
        rows = self._table.count()
        for chunk in staged.rows.chunks():
            change = (changes.extend_history if has_history else changes.upsert)(
                *self._beside_stored(chunk), rules
            )
            self._table.apply(change.removed, change.put)
            self._counts.update(dict(change.counts))
            rows += change.put.height - change.removed.height
        if self._reading.has_differed and not self._plan.state.keeps_deleted:
            rows -= self._follow_deletes(has_history)
        return rows

    def _removed_unasked(self) -> int:
        """The deleted rows that go with a full load that nobody asked for. Only keys of the same kind can tell."""
        before, now = self._task.state, self._plan.state
        if self._sync.full or not (before and self._task.parts) or before.origin != now.origin:
            return 0
        key = [before.names[each] for each in before.key]
        if {before.load_type, now.load_type} != {LoadType.INCREMENTAL} or not set(key) <= set(self._plan.key):
            return 0
        was, types = self._table.schema, self._staged.rows.schema
        if any(was[name].base_type() != types[name].base_type() for name in key):
            return 0
        stored = self._table.scan().select(pl.col(name).cast(types[name], strict=False) for name in key)
        return self._reading.hashes.lacking(stored, key).height

    def _beside_stored(self, chunk: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The stored rows of the chunk's keys, however they were spelt, and the chunk. Both have the keys' identities."""
        key, read, before = self._plan.key, self._staged.hashes, self._reading.before
        if not read.has_spellings:
            return self._table.rows_with(chunk.select(key)), chunk
        spellings = now = read.spellings(chunk.select(key))
        if before.is_like(read):
            earlier = before.spellings(now.select(read.identity))
            spellings = pl.concat([now, earlier]).unique(key, keep="first", maintain_order=True)
        held = self._table.rows_with(spellings.select(key)).join(spellings, on=key, maintain_order="right")
        if self._load_type is not LoadType.SCD2:
            # Kept rows can include two spellings of one key.
            held = held.unique(read.identity, keep="first")
        return held, chunk.join(now, on=key, maintain_order="left")

    def _follow_deletes(self, has_history: bool) -> int:
        """Returns how many rows the table loses. A record that was rejected is still in the source, so its row stays."""
        stored = self._table.placed().filter(IS_CURRENT) if has_history else self._table.placed()
        gone = self._reading.hashes.lacking(stored.select(*self._plan.key, *PLACE), self._plan.key)
        self._counts["deleted"] = gone.height
        if not has_history:
            self._table.apply(gone, stored.clear().drop(ROW).collect())
            return gone.height
        if gone.height:
            current = stored.select(pl.len()).collect().item()
            self._current_rows = (current - self._counts["inserted"], current - gone.height)
            self._table.change_at(gone, lambda rows: changes.close(rows, self._now))
        return 0

    def _aligned(self, has_history: bool) -> Rules:
        incoming, before, is_full = self._staged.rows.schema, self._task.state, self._plan.is_full
        assert before
        wanted, needed = incoming, [*self._plan.key, self._rules.cursor]
        if has_history:
            wanted = pl.LazyFrame(schema=incoming).with_columns(self._opening(incoming)).collect_schema()
            needed += HISTORY_COLUMNS
        had = [*(before.names[each.name] for each in before.fields), *before.lost_columns]
        gone = [name for name in had if name not in incoming] if is_full else []
        added = align(self._table, wanted, needed if is_full else list(wanted), gone)
        latest = self._table.scan().select(changes.LATEST).collect().item() if has_history else None
        return replace(self._rules, added_columns=added, now=self._now, latest=latest)

    def _opening(self, schema: pl.Schema) -> list[pl.Expr]:
        """The history columns of a row's first state."""
        stamp_type = pl.DataFrame(schema=schema).select(self._rules.stamp).dtypes[0]
        return [
            self._rules.stamp.fill_null(pl.lit(self._now).cast(stamp_type)).alias(VALID_FROM),
            pl.lit(None, stamp_type).alias(VALID_TO),
            pl.lit(True).alias(IS_CURRENT),
        ]

    @cached_property
    def _now(self) -> Any:
        """The present as a value of the cursor. For a number, that is its highest."""
        cursor, now = self._plan.cursor, self._sync.now.astimezone(UTC)
        assert cursor
        if cursor.type in NUMBERS:
            return self._position or "0"
        return (
            now.date()
            if cursor.type is ColumnType.DATE
            else now
            if cursor.zoned
            else now.replace(tzinfo=None)
        )

    @cached_property
    def _position(self) -> str | None:
        """A stamp from the future is left out, or every real change before it would be skipped."""
        cursor, before = self._plan.cursor, self._plan.state.position
        if cursor is None:
            return None
        stamp = self._rules.stamp
        usable = stamp if cursor.type in NUMBERS else stamp.filter(stamp <= self._now)
        highest = self._staged.rows.scan().select(usable.max()).collect().item()
        if highest is None:
            return before
        if cursor.type in NUMBERS:
            return format(max(Decimal(highest), Decimal(before or highest)), "f")
        return max(highest.isoformat(), before or highest.isoformat(), key=datetime.fromisoformat)

    def _version(self, expected_rows: int) -> NewVersion | None:
        task, plan = self._task, self._plan
        hashes = self._reading.hashes_to_store().parts.paths
        is_as_it_was = (self._table.paths, hashes) == (task.parts, list(task.hashes))
        if is_as_it_was and not (plan.is_full or plan.reads_all):
            return None
        records = self._still_rejected()
        rejected, kept_aside, by_reason = (
            (None, None, {}) if records is None else rejections.store(records, task.out)
        )
        removed = self._counts["deleted"] if self._load_type is LoadType.INCREMENTAL else 0
        has_removed = plan.state.has_removed
        state = self._staged.state(task.state).model_copy(
            update={"position": self._position, "has_removed": has_removed or removed > 0}
        )
        reading = {
            "loadType": self._load_type,
            "key": state.key,
            "cursor": state.cursor,
        }
        return NewVersion(
            parts=self._table.paths,
            rejected=rejected,
            kept_aside=kept_aside,
            report=report_of(
                self._table, expected_rows, by_reason, reading, [each.as_json() for each in self._warnings()]
            ),
            state=state,
            is_increment=not plan.is_full,
            hashes=hashes,
            first_removal=0 if has_removed or task.choice.keep_deleted is False else removed,
            current_rows=self._current_rows,
        )

    def _still_rejected(self) -> pl.LazyFrame | None:
        """One that has been mended or deleted has taken its hash with it."""
        if self._reading.is_whole:
            return self._staged.rejected.scan() if self._staged.failed else None
        if self._task.rejected is None:
            return None
        read = [self._staged.rejected.scan()] if self._staged.failed else []
        return self._reading.hashes.still_there(self._known_rejections, *read)

    def _warnings(self) -> list[ReadWarning]:
        names = self._plan.state.names
        warnings = [
            ReadWarning(
                "column_renamed",
                f"The source's column {each.name} is named {names[each.name]} here.",
                names[each.name],
            )
            for each in self._found.columns
            if names[each.name] != each.name
        ]
        warnings += value_warnings(self._staged.state(self._task.state))
        for name in self._plan.state.lost_columns:
            lost = f"The source has dropped {name}. Older rows keep their values and new ones lack it until a full reload."
            warnings.append(ReadWarning("column_lost", lost, name))
        return warnings
