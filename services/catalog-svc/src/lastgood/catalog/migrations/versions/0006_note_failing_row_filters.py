"""Note who set each row filter, and whether it fails"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("grants", sa.Column("row_filter_set_by", sa.Text))
    op.add_column(
        "grants", sa.Column("row_filter_fails", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("assets", sa.Column("filter_sequence", sa.Integer, nullable=False, server_default="0"))
