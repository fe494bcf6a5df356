"""What the schema service prunes."""

from datetime import datetime

import sqlalchemy as sa

from lastgood.chassis.retention import KEPT_OF_EACH_HISTORY, OldRows
from lastgood.schema.storage import awaited_users, schema_changes


def _old_changes(before: datetime) -> sa.ColumnElement[bool]:
    change, other = schema_changes.c, schema_changes.alias("other").c
    newest_first = (
        sa.select(other.version).where(other.source_id == change.source_id).order_by(other.version.desc())
    )
    oldest_kept = newest_first.offset(KEPT_OF_EACH_HISTORY - 1).limit(1).scalar_subquery()
    return (change.changed_at < before) & (change.version < oldest_kept)


OLD_CHANGES = OldRows(schema_changes, _old_changes)
OLD_WAITS = OldRows(awaited_users, lambda before: awaited_users.c.changed_at < before)
