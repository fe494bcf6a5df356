"""Number the reports of a table's row filters being bypassed"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("assets", sa.Column("bypass_count", sa.Integer, nullable=False, server_default="0"))
