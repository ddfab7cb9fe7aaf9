"""The activity log."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("number", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("portfolio_id", sa.Text()),
        sa.Column("subject", sa.Text()),
        sa.Column("numbers", sa.Text()),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("voucher", sa.Text()),
        sa.Index("ix_activity_time", "time", "number"),
        sa.Index("ix_activity_by", "by", "time", "number"),
        sa.Index("ix_activity_subject", "subject"),
    )
