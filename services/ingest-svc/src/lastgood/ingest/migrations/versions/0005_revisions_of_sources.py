"""Revisions of sources"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sources", sa.Column("revision", sa.Integer(), server_default="0", nullable=False))
