"""The transparency log and its witnesses, and tallies of batches.

The log starts empty, and is filled from the chain when it is first needed.
"""

import json
from collections import Counter
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    for name, columns in (
        ("ix_manifests_kind", ["kind", "portfolio_id", "number"]),
        ("ix_manifests_parent_id", ["parent_id", "kind", "number"]),
    ):
        op.drop_index(name, "manifests")
        op.create_index(name, "manifests", columns)
    tallies = op.create_table(
        "tallies",
        sa.Column("portfolio_id", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("parent_id", sa.Text(), primary_key=True),
        sa.Column("batches", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
    )
    op.bulk_insert(tallies, _tallies(op.get_bind()))
    op.create_table(
        "leaves",
        sa.Column("position", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("manifest_id", sa.Text(), nullable=False, index=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("portfolio_id", sa.Text(), nullable=False),
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("block_hash", sa.LargeBinary(), nullable=False),
        sa.Column("general", sa.Integer(), nullable=False),
        sa.Column("records", sa.Integer(), nullable=False),
        sa.Column("nodes", sa.LargeBinary(), nullable=False),
        sa.Index("ix_leaves_kind", "kind", "portfolio_id", "first"),
    )
    op.create_table(
        "mentions",
        sa.Column("key", sa.BigInteger(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "log_state", sa.Column("body", sa.Text(), nullable=False), sa.Column("voucher", sa.Text())
    )
    op.create_table(
        "witnesses",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("voucher", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("fault", sa.Text()),
        sa.Column("refused", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "cosignatures",
        sa.Column("witness", sa.Text(), primary_key=True),
        sa.Column("size", sa.BigInteger(), primary_key=True),
        sa.Column("note", sa.Text(), nullable=False),
    )
    op.create_table(
        "witnessed",
        sa.Column("origin", sa.Text(), primary_key=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("is_reset", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "refusals",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("origin", sa.Text(), nullable=False, index=True),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("kept", sa.Text(), nullable=False),
        sa.Column("offered", sa.Text(), nullable=False),
    )


def _tallies(db: sa.Connection) -> list[dict[str, object]]:
    batches, sizes = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    query = sa.text(
        "SELECT portfolio_id, kind, parent_id, body FROM manifests "
        "WHERE kind IN ('batch', 'amendment', 'erasure', 'decision-batch')"
    )
    for portfolio_id, kind, parent_id, body in db.execute(query):
        with suppress(ValueError, LookupError, TypeError):  # An audit reports a damaged one.
            sizes[key := (portfolio_id, kind, parent_id or "")] += int(json.loads(body)["size"])
            batches[key] += 1
    return [
        dict(zip(("portfolio_id", "kind", "parent_id"), key, strict=True))
        | {"batches": count, "size": sizes[key]}
        for key, count in batches.items()
    ]
