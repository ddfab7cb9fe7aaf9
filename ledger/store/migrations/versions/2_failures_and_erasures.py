"""Standing failures, unfinished erasures, and tokens that are limited to portfolios."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_UNDECIDED = {"pending", "unavailable", "checkpoint-too-old", "checkpoint-too-new"}
_BATCH = """
    SELECT id FROM manifests WHERE number IN (
        SELECT batch FROM records WHERE uid = :id UNION SELECT batch FROM decisions WHERE id = :id
    )
"""


def upgrade() -> None:
    op.add_column("users", sa.Column("portfolios", sa.Text()))
    op.create_index(op.f("ix_manifests_time"), "manifests", ["time"])
    op.create_table(
        "passes",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
    )
    failures = op.create_table(
        "failures",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("code", sa.Text(), primary_key=True),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("finding", sa.Text(), nullable=False),
    )
    op.bulk_insert(failures, _standing_failures(op.get_bind()))
    op.create_table(
        "erased_applications",
        sa.Column("uid", sa.Text(), primary_key=True),
        sa.Column("portfolio_id", sa.Text(), nullable=False, index=True),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text()),
    )
    op.create_table("unscrubbed", sa.Column("id", sa.Text(), primary_key=True))
    # Format 1 does not tell whether an erasure was finished, so each is finished again.
    op.execute("INSERT INTO unscrubbed SELECT id FROM manifests WHERE kind LIKE '%erasure'")
    if op.get_bind().dialect.name == "postgresql":  # Its statistics would quote whole values.
        for table, columns in (("records", "salt content"), ("decisions", "salt sealed uid")):
            for column in columns.split():
                op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STATISTICS 0")


def _standing_failures(db: sa.Connection) -> list[dict[str, object]]:
    """Those that the notes of past audits hold, since the whole ledger last passed."""
    found: dict[tuple[str, str], dict[str, object]] = {}
    for subject, time, body in db.execute(sa.text("SELECT * FROM audits ORDER BY time")).all():
        with suppress(ValueError, LookupError, TypeError):
            audit = json.loads(body)["audit"]
            if (subject, audit["verdict"]) == ("", "verified"):
                found.clear()
            for finding in audit["findings"]:
                id, code = str(finding["subject"]), str(finding["code"])
                if code == "decision-mismatch":  # It quoted the PD and the outcome.
                    finding |= {"expected": None, "observed": None}
                if code not in _UNDECIDED:
                    entry = db.scalar(sa.text(_BATCH), {"id": id}) or id
                    row = {"subject": id, "code": code, "entry": entry, "time": time}
                    found[id, code] = row | {"finding": json.dumps(finding)}
            db.execute(
                sa.text("UPDATE audits SET body = :body WHERE subject = :subject"),
                {"body": json.dumps(json.loads(body) | {"audit": audit}), "subject": subject},
            )
    return list(found.values())
