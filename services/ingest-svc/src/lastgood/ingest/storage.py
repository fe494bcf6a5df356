"""Ingest's tables. A source's name and owner are catalog's; its data and counts are in its versions."""

import sqlalchemy as sa

from lastgood.chassis.database import Instant

metadata = sa.MetaData()

sources = sa.Table(
    "sources",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("organization_id", sa.Text, nullable=False, index=True),
    # The sheets of one workbook share this, and load together. Any other source has its own id here.
    sa.Column("workbook_id", sa.Text, nullable=False, index=True),
    sa.Column("sheet", sa.Text),
    sa.Column("sheet_missing", sa.Boolean, nullable=False, default=False),
    # Set with each version, so that the Data Audit needn't open every source's report.
    sa.Column("has_notes", sa.Boolean, nullable=False, default=False),
    sa.Column("last_load_failed", sa.Boolean, nullable=False, default=False),
    sa.Column("notify_kept_aside", sa.Boolean, nullable=False, default=False),
    # The version at which the present run of loads with kept-aside rows began.
    sa.Column("short_since", sa.Integer),
    sa.Column("deleted_at", Instant),
)

LIVE_SOURCES = sources.select().where(sources.c.deleted_at.is_(None))
