"""The referrals that nobody has settled."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

_OPEN = """
    INSERT INTO referrals SELECT portfolio_id, number FROM decision_rows own
    WHERE body LIKE :refer AND erasure IS NULL AND NOT EXISTS (
        SELECT 1 FROM decision_rows later
        WHERE later.overrides = coalesce(own.overrides, own.id) AND later.number > own.number
    )
"""


def upgrade() -> None:
    op.create_table(
        "referrals",
        sa.Column("portfolio_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
    )
    op.execute(sa.text(_OPEN).bindparams(refer='%"decision":"refer"%'))
