"""How long a job expects its run still to take. It comes before the seal, which covers the jobs.

It also makes programs that cannot read a schema's facts refuse the home.
"""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("seconds_left", sa.Double(), nullable=True))
