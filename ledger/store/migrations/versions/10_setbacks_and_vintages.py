"""Where the dates of decisions go back, and each portfolio's counts of outcomes.

The counts start empty, since a restore migrates without the keys.
"""

import sqlalchemy as sa
from alembic import op

from scoretrail.ledger.store import setbacks

revision = "10"
down_revision = "9"

_GRANTS = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = 'referrals'::regclass
"""


def upgrade() -> None:
    db = op.get_bind()
    op.create_table(
        "decision_setbacks",
        sa.Column("portfolio_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("time", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "vintage_counts",
        sa.Column("portfolio_id", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("voucher", sa.Text(), nullable=False),
    )
    for privilege, role in (
        () if db.dialect.name == "sqlite" else db.execute(sa.text(_GRANTS)).all()
    ):
        db.exec_driver_sql(f"GRANT {privilege} ON decision_setbacks, vintage_counts TO {role}")
    setbacks.rebuild(db)
