"""On SQLite, a row that can be erased never moves, so emptying it leaves no copy in the file.

`secure_delete` zeroes whatever is freed. But when SQLite balances a B-tree, it can leave copies of
the rows that it moved in the unused part of a page. It balances no leaf of a table whose rows are
only appended, shortened, or overwritten at the same length. Three tables are kept so:

- `records`.
- `decision_secrets`, which holds the salt, sealed part and UID of each decision. The rest is in
  `decision_rows`, where a row grows when it joins a batch. The view `decisions` joins the two, and
  its triggers write to both.
- `decision_buckets`, which stands in for an index of UIDs, since the entries of an index move. For
  each value of a UID's first four digits it names the newest decision, which names the one before.

The table `unmoved` says that this has held since the file was made or rewritten. Any other change
to these rows, such as withdrawing a refused batch, deletes its one row. It holds the version of
the schema, which another program's VACUUM changes. Either way, the next erasure rewrites the file.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, text

_VERSION = "(SELECT schema_version FROM pragma_schema_version)"
_ABOUT = """
    WITH RECURSIVE list(slot) AS (
        SELECT slot FROM decision_buckets WHERE bucket IN :buckets
        UNION SELECT previous FROM list JOIN decision_secrets USING (slot)
    )
    SELECT id FROM list
    CROSS JOIN decision_secrets USING (slot) CROSS JOIN decision_rows USING (slot)
    WHERE uid IN :uids
"""
_SCAN = """
    SELECT id FROM decision_secrets CROSS JOIN decision_rows USING (slot)
    WHERE uid IN (SELECT value FROM json_each(:uids))
"""
_BUCKETS, _END = 1 << 16, 1 << 32
"""Every list ends at the slot `_END`, whose empty row also makes all later slots equally long."""
# Lists that were altered to run into each other could be far longer than the table.
_LISTED = f"""
    WITH RECURSIVE list(bucket, slot) AS (
        SELECT bucket, slot FROM decision_buckets WHERE slot IS NOT {_END}
        UNION SELECT bucket, previous FROM list JOIN decision_secrets USING (slot)
            WHERE previous IS NOT {_END}
        LIMIT :due + 1
    )
    SELECT count(*), count(*) FILTER (WHERE substr(uid, 1, 4) = printf('%04x', bucket))
    FROM list LEFT JOIN decision_secrets USING (slot)
"""
_FRAME = f"""
    SELECT count(*), (SELECT count(*) FROM decision_secrets WHERE slot = {_END} AND uid IS NULL)
    FROM decision_buckets WHERE bucket BETWEEN 0 AND {_BUCKETS - 1}
"""
_REBUILD = (
    f"REPLACE INTO decision_secrets (slot) VALUES ({_END})",
    f"""UPDATE decision_secrets SET previous = earlier FROM (
        SELECT slot, lag(slot, 1, {_END}) OVER (PARTITION BY substr(uid, 1, 4) ORDER BY slot)
            AS earlier
        FROM decision_secrets WHERE uid IS NOT NULL
    ) AS due WHERE due.slot = decision_secrets.slot AND previous IS NOT earlier""",
    "DELETE FROM decision_buckets",
    f"""INSERT INTO decision_buckets
        WITH RECURSIVE each(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM each LIMIT {_BUCKETS})
        SELECT n, coalesce(newest, {_END}) FROM each LEFT JOIN (
            SELECT substr(uid, 1, 4) AS digits, max(slot) AS newest FROM decision_secrets GROUP BY 1
        ) ON digits = printf('%04x', n)""",
    "DELETE FROM unmoved",
)


def decisions_about(db: Connection, uids: Collection[str]) -> list[str]:
    query = text(_ABOUT).bindparams(
        bindparam("buckets", [int(uid[:4], 16) for uid in uids], expanding=True),
        bindparam("uids", list(uids), expanding=True),
    )
    return list(db.scalars(query))


def scan_for(db: Connection, uids: Collection[str]) -> list[str]:
    return list(db.scalars(text(_SCAN), {"uids": json.dumps(list(uids))}))


def lists_are_whole(db: Connection) -> bool:
    """Whether each bucket lists all the decisions of its UIDs, and nothing else."""
    due = db.scalar(text("SELECT count(uid) FROM decision_secrets"))
    listed = db.execute(text(_LISTED), {"due": due}).one()
    return (*listed, *db.execute(text(_FRAME)).one()) == (due, due, _BUCKETS, 1)


def rebuild_lists(db: Connection) -> None:
    for statement in _REBUILD:
        db.exec_driver_sql(statement)


def rewrite_if_moved(db: Connection) -> None:
    if not db.scalar(text(f"SELECT count(*) FROM unmoved WHERE schema_version = {_VERSION}")):
        db.exec_driver_sql("VACUUM")
        db.exec_driver_sql(f"REPLACE INTO unmoved (rowid, schema_version) VALUES (1, {_VERSION})")


@contextmanager
def changing_schema(db: Connection) -> Iterator[None]:
    """Around migrations, which change the schema's version and move no row unnoticed."""
    before = db.scalar(text(f"SELECT {_VERSION}"))
    yield
    carry = f"UPDATE unmoved SET schema_version = {_VERSION} WHERE schema_version = :before"
    db.execute(text(carry), {"before": before})
