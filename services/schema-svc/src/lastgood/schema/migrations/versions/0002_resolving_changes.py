"""Resolving changes"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("schema_changes", sa.Column("lost", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("schema_changes", sa.Column("code_digests", sa.JSON(), server_default="{}", nullable=False))
    op.add_column(
        "schema_changes", sa.Column("is_undo", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_table(
        "awaited_users",
        sa.Column("source_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("asset_id", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("source_id", "version", "asset_id"),
    )
    op.create_index("ix_awaited_users_asset_id", "awaited_users", ["asset_id"])
