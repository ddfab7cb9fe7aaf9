"""The seal, a primary key for `log_state`, and triggers whose plans hold no values.

The seal starts empty, since a restore migrates without the keys. The home sets it when it opens.
"""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"

_GRANTS = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = 'users'::regclass
"""


def upgrade() -> None:
    db = op.get_bind()
    op.create_table(
        "seal",
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("voucher", sa.Text(), nullable=False),
    )
    # With logical replication on, PostgreSQL would refuse to delete from the table as it is.
    state = db.execute(sa.text("SELECT body, voucher FROM log_state LIMIT 1")).first()
    if db.dialect.name == "sqlite":
        op.execute("DELETE FROM log_state")
    else:
        op.execute("TRUNCATE log_state")
        # A plan that is made for one row holds its values and its key, and auto_explain logs plans.
        for function in ("write_record", "write_decision"):
            op.execute(f"ALTER FUNCTION {function}() SET plan_cache_mode = force_generic_plan")
        for privilege, role in db.execute(sa.text(_GRANTS)).all():
            rights = "SELECT, INSERT, UPDATE" if privilege == "INSERT" else privilege
            db.exec_driver_sql(f"GRANT {rights} ON seal TO {role}")
    with op.batch_alter_table("log_state") as table:
        table.alter_column("voucher", existing_type=sa.Text(), nullable=False)
        table.create_primary_key("log_state_pkey", ["voucher"])
    if state and state.voucher:
        db.execute(sa.text("INSERT INTO log_state VALUES (:body, :voucher)"), state._asdict())
