"""An edit that names the version that it started from never undoes what was saved since.

A definition is made of parts, and we keep the version at which each last changed. So two edits of different parts both land.
"""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from lastgood.chassis.db.database import Reader, Row, Transaction
from lastgood.chassis.errors import Conflict
from lastgood.chassis.storage import edits

Parts = Mapping[str, Any]


def changed_meanwhile() -> Conflict:
    return Conflict(
        "changed_meanwhile",
        "This was changed after you opened it, so nothing was saved. Look at it as it is now before you save over it.",
    )


def version_of(subject_id: sa.ColumnElement[str]) -> sa.Label[int]:
    """A column to read with the definition's own."""
    found = sa.select(edits.c.version).where(edits.c.subject_id == subject_id).scalar_subquery()
    return sa.func.coalesce(found, 0).label("base_version")


async def latest(db: Reader, subject_id: str) -> int:
    """Read this before the definition. The other way round, an edit in between would pass for one that was seen."""
    row = await _row(db, subject_id)
    return row.version if row else 0


async def check(
    db: Reader, subject_id: str, before: Parts, after: Parts, base: int | None, version: int = 0
) -> None:
    """For an edit that changes something elsewhere before its own transaction."""
    if base is not None:
        _require_seen(await _row(db, subject_id), _changed(before, after), base, version)


async def record(
    tx: Transaction, subject_id: str, before: Parts, after: Parts, base: int | None = None, version: int = 0
) -> int:
    """Under the subject's lock. Returns its latest version. `version` is its present one, if it counts them itself."""
    row, changed = await _row(tx, subject_id), _changed(before, after)
    if base is not None:
        _require_seen(row, changed, base, version)
    version = max(version, row.version if row else 0)
    if not changed:
        return version
    parts = (row.parts if row else {}) | dict.fromkeys(changed, version + 1)
    await tx.upsert(edits, subject_id=subject_id, version=version + 1, parts=parts)
    return version + 1


async def forget(tx: Transaction, subject_id: str) -> None:
    await tx.run(edits.delete().filter_by(subject_id=subject_id))


async def _row(db: Reader, subject_id: str) -> Row | None:
    return await db.first(edits.select().filter_by(subject_id=subject_id))


def _changed(before: Parts, after: Parts) -> list[str]:
    return [part for part in {**before, **after} if before.get(part) != after.get(part)]


def _require_seen(row: Row | None, changed: Collection[str], base: int, version: int) -> None:
    """A base that has never been given out, such as the version of a view's data, proves nothing."""
    parts, version = (row.parts, max(version, row.version)) if row else ({}, version)
    if any(not parts.get(part, 0) <= base <= version for part in changed):
        raise changed_meanwhile()
