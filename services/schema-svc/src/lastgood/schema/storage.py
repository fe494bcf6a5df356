"""The schema service's tables."""

import sqlalchemy as sa

from lastgood.chassis.db.database import Instant

metadata = sa.MetaData()

baselines = sa.Table(
    "baselines",
    metadata,
    sa.Column("source_id", sa.Text, primary_key=True),
    # Every version up to this one has been compared or skipped.
    sa.Column("seen_version", sa.Integer, nullable=False),
    # Null until a load has rows.
    sa.Column("baseline", sa.JSON(none_as_null=True)),
)

schema_changes = sa.Table(
    "schema_changes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("source_id", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("changed_at", Instant, nullable=False),
    sa.Column("requested_by", sa.Text),
    sa.Column("change", sa.JSON, nullable=False),
    # Ids only: names and rights are looked up each time that the change is shown.
    sa.Column("uses", sa.JSON, nullable=False),
    sa.Column("lost", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("code_digests", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("is_undo", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.UniqueConstraint("source_id", "version", name="one_change_per_version"),
)

# What uses a column of an announced change, until that change is resolved.
awaited_users = sa.Table(
    "awaited_users",
    metadata,
    sa.Column("source_id", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("asset_id", sa.Text, primary_key=True, index=True),
    sa.Column("changed_at", Instant, nullable=False),
)
