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


def decisions_about(db: Connection, uids: Collection[str]) -> list[str]:
    query = text(_ABOUT).bindparams(
        bindparam("buckets", [int(uid[:4], 16) for uid in uids], expanding=True),
        bindparam("uids", list(uids), expanding=True),
    )
    return list(db.scalars(query))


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
