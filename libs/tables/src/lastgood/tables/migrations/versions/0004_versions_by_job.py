"""A rollback looks up the other tables that a job wrote."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_index("ix_table_versions_job_id", "table_versions", ["job_id"])
