"""The database's tables. Every change here needs a migration.

Each needs a primary key, or PostgreSQL refuses to change its rows under logical replication.
A column named `voucher` holds its row's MAC: see `database.row_mac`. `decisions` is a view,
and on PostgreSQL so is `records`: see `sqlite_layout` and `postgres_layout`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    column,
    table,
)

metadata = MetaData()

# One row for each transaction. The last three columns are empty until it is on chain.
manifests = Table(
    "manifests",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("portfolio_id", Text, nullable=False),
    Column("parent_id", Text),
    Column("body", Text, nullable=False),
    Column("transaction_hash", Text, index=True),
    Column("block", BigInteger),
    Column("time", BigInteger, index=True),
    Index("ix_manifests_kind", "kind", "portfolio_id", "number"),
    Index("ix_manifests_parent_id", "parent_id", "kind", "number"),
)

# How many batches follow from each schema or approval, and how many rows those hold.
tallies = Table(
    "tallies",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("parent_id", Text, primary_key=True),
    Column("batches", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
)

# Each portfolio's outcomes by vintage, as JSON.
vintage_counts = Table(
    "vintage_counts",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("body", Text, nullable=False),
    Column("voucher", Text, nullable=False),
)

# One row for each version of a record. Erasure empties salt and content, and sets `erasure`.
records = Table(
    "records",
    metadata,
    Column("batch", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("uid", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("commitment", LargeBinary, nullable=False),
    Column("salt", LargeBinary),
    Column("content", Text),
    Column("erasure", Integer),
    UniqueConstraint("uid", "version", name="uq_records_version"),
)

# Erasure empties salt, sealed and uid. `batch` is empty until the decision is in one.
decisions = Table(
    "decisions",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("body", Text, nullable=False),
    Column("salt", LargeBinary),
    Column("sealed", Text),
    Column("uid", Text),
    Column("overrides", Text, index=True),
    Column("batch", Integer),
    Column("erasure", Integer),
    Column("retry_key", Text, unique=True),
    Column("voucher", Text),
)

# The table behind that view, for work that needs nothing of what is sealed.
decision_rows = table(
    "decision_rows",
    *(column(c.name, c.type) for c in decisions.c if c.name not in ("salt", "sealed", "uid")),
)

# The entries that refer an applicant to a person, and are neither overridden nor erased.
referrals = Table(
    "referrals",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
)

# The decisions that are dated before the one that precedes them. `time` is in microseconds.
decision_setbacks = Table(
    "decision_setbacks",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
)

# The last number given out in each portfolio, so that a deleted decision's is never used again.
decision_counts = Table(
    "decision_counts",
    metadata,
    Column("portfolio_id", Text, primary_key=True),
    Column("issued", Integer, nullable=False),
)


def _call() -> list[Column[Any]]:
    """`attempts` holds the hash of every form in which the call was signed."""
    return [
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("manifest_id", Text, nullable=False),
        Column("contract", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
        Column("voucher", Text),
        Column("nonce", Integer),
        Column("signed", LargeBinary),
        Column("signed_at", Double),
        Column("fee", BigInteger),
        Column("tip", BigInteger),
        Column("attempts", LargeBinary),
    ]


# Calls that are not yet final on chain, and those that a contract refused.
outbox = Table("outbox", metadata, *_call(), Column("refusal", Text))

# Calls in a node's newest blocks, in case a reorganisation undoes them after all.
settled = Table(
    "settled",
    metadata,
    *_call(),
    Column("block", BigInteger, nullable=False, index=True),
    Column("block_hash", LargeBinary, nullable=False),
)

# The next nonce of each signing key. The chain's own shows whether the database is up to date.
accounts = Table(
    "accounts",
    metadata,
    Column("address", Text, primary_key=True),
    Column("nonce", Integer, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("token_hash", Text, nullable=False, unique=True),
    Column("revoked", Boolean, nullable=False),
    Column("voucher", Text),
    Column("portfolios", Text),  # The IDs that the token is limited to, with commas between.
)

# A console session stands for the token that opened it, and so ends with that token.
sessions = Table(
    "sessions",
    metadata,
    Column("cookie_hash", Text, primary_key=True),
    Column("token_hash", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("voucher", Text),
)

# The last audit of each subject, as a reminder.
audits = Table(
    "audits",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

# What has passed an audit since any audit last failed, and up to which block.
passes = Table(
    "passes",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("block", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
)

# Each failure that no audit has passed over since. `entry` is the batch that holds the subject.
failures = Table(
    "failures",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("entry", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("finding", Text, nullable=False),
)

# A keyed hash of what was known at application, for each erased record that had no key.
erased_applications = Table(
    "erased_applications",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("portfolio_id", Text, nullable=False, index=True),
    Column("columns", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("identity", Text),
)

# For records with no key: a keyed hash of each application, and a batch that holds it.
applications = Table(
    "applications",
    metadata,
    Column("digest", BigInteger, primary_key=True),
    Column("batch", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# The last batch that `applications` covers, for each portfolio and choice of columns.
application_scopes = Table(
    "application_scopes",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("batch", Integer, nullable=False),
)

# An erasure has a row here until the database's free space holds no copy of what it destroyed.
# After a space, the ID may name an artefact that it has still to withdraw.
unscrubbed = Table("unscrubbed", metadata, Column("id", Text, primary_key=True))

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("portfolio_id", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("by", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("created", Double, nullable=False),
    Column("stage", Text),
    Column("done", Integer),
    Column("total", Integer),
    Column("best", Double),
    Column("run_id", Text),
    Column("model_id", Text),
    Column("error", Text),
    Column("reproduction", Text),
    Column("seconds_left", Double),
)

# The trials of the runs that are still open. They become an artefact when the run ends.
trials = Table(
    "trials",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

# The transparency log: a leaf for each manifest on the chain, and the subtrees that it completes.
# `kind` is "undone" after a reorganisation. `first` is the number of a decision batch's first
# decision, and for other kinds the block.
leaves = Table(
    "leaves",
    metadata,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("manifest_id", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("portfolio_id", Text, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("block", BigInteger, nullable=False),
    Column("block_hash", LargeBinary, nullable=False),
    Column("general", Integer, nullable=False),
    Column("records", Integer, nullable=False),
    Column("nodes", LargeBinary, nullable=False),
    Index("ix_leaves_kind", "kind", "portfolio_id", "first"),
)

# The leaves whose entries name a record or a decision, by the first bytes of its ID.
mentions = Table(
    "mentions",
    metadata,
    Column("key", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# One row, which says how far the transparency log has followed the chain.
log_state = Table(
    "log_state",
    metadata,
    Column("body", Text, nullable=False),
    Column("voucher", Text, primary_key=True),
)

# One row, with a keyed sum over each table that cannot be derived: see `seals`.
seal = Table(
    "seal",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
    Column("voucher", Text, nullable=False),
)

# The witnesses that this installation asks, and how each last answered.
witnesses = Table(
    "witnesses",
    metadata,
    Column("key", Text, primary_key=True),
    Column("url", Text, nullable=False),
    Column("voucher", Text),
    Column("note", Text),
    Column("fault", Text),
    Column("refused", Boolean, nullable=False),
)

# The first cosignature that each witness gave for each size of the log.
cosignatures = Table(
    "cosignatures",
    metadata,
    Column("witness", Text, primary_key=True),
    Column("size", BigInteger, primary_key=True),
    Column("note", Text, nullable=False),
)

# As a witness: the last checkpoint that it cosigned for each log, and those that it refused.
witnessed = Table(
    "witnessed",
    metadata,
    Column("origin", Text, primary_key=True),
    Column("note", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("is_reset", Boolean, nullable=False),
)
refusals = Table(
    "refusals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("origin", Text, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("kept", Text, nullable=False),
    Column("offered", Text, nullable=False),
)

# The activity log: the reads, and whatever else users do that leaves no manifest and no decision.
# `time` counts microseconds. `numbers` are those of a list of decisions, such as "1-40,45".
activity = Table(
    "activity",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("by", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("portfolio_id", Text),
    Column("subject", Text),
    Column("numbers", Text),
    Column("detail", Text, nullable=False),
    Column("voucher", Text),
    Index("ix_activity_time", "time", "number"),
    Index("ix_activity_by", "by", "time", "number"),
    Index("ix_activity_subject", "subject"),
)
