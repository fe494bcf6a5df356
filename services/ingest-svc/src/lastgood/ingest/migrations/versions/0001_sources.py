"""Sources"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sources",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("organization_id", sa.Text(), nullable=False),
        sa.Column("workbook_id", sa.Text(), nullable=False),
        sa.Column("sheet", sa.Text(), nullable=True),
        sa.Column("sheet_missing", sa.Boolean(), nullable=False),
        sa.Column("has_notes", sa.Boolean(), nullable=False),
        sa.Column("last_load_failed", sa.Boolean(), nullable=False),
        sa.Column("notify_kept_aside", sa.Boolean(), nullable=False),
        sa.Column("short_since", sa.Integer(), nullable=True),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("sources", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_sources_organization_id"), ["organization_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_sources_workbook_id"), ["workbook_id"], unique=False)
