"""Guards and held loads"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "holds",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("organization_id", sa.Text(), nullable=False),
        sa.Column("held_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("load", sa.JSON(), nullable=False),
        sa.Column("decision", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("decided_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("job_id"),
    )
    with op.batch_alter_table("holds", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_holds_decided_at"), ["decided_at"], unique=False)

    op.create_table(
        "held_tables",
        sa.Column("source_id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("job_number", sa.BigInteger(), nullable=False),
        sa.Column("episode", sa.BigInteger(), nullable=True),
        sa.Column("causes", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["holds.job_id"],
        ),
        sa.PrimaryKeyConstraint("source_id", "job_id"),
    )
    with op.batch_alter_table("held_tables", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_held_tables_job_id"), ["job_id"], unique=False)

    with op.batch_alter_table("sources", schema=None) as batch_op:
        batch_op.add_column(sa.Column("guard", sa.JSON(none_as_null=True), nullable=True))
