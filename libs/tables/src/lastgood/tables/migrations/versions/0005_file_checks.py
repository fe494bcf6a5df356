"""File checks"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "file_checks",
        sa.Column("asset_id", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("damaged", sa.JSON(), nullable=False),
        sa.Column("has_damaged_rows", sa.Boolean(), nullable=False),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["asset_id"], ["current_versions.asset_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("asset_id"),
    )
