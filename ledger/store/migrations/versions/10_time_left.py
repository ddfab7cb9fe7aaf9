"""How long a job expects its run still to take."""

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("seconds_left", sa.Double(), nullable=True))
