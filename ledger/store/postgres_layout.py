"""On PostgreSQL, what can be erased is stored encrypted, and erasure destroys the key.

PostgreSQL overwrites nothing in place, so only rewriting a table removes its old rows. The tables
`record_rows` and `decision_rows` therefore hold salts, content, sealed parts and decisions' UIDs
under the keys in `row_keys`, one for every 1,024 rows. The views `records` and `decisions` decrypt,
and their triggers encrypt. A decision is indexed by a tag, which is a hash of its UID and its key.

A key is due once it opens a value that is no longer stored: one that was emptied, changed, deleted
or rolled back. Erasure encrypts the rows of each such key under a new one, and then rewrites only
`row_keys`. The keys lie beside the rows, so they hide nothing that has not been erased.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from functools import cache

from sqlalchemy import Connection, Dialect, Table, text

_ENCRYPTED = {"record": ("salt", "content"), "decision": ("salt", "sealed", "uid")}
_ABOUT = """
    SELECT id FROM decision_rows WHERE tag = ANY(ARRAY(
        SELECT uid_tag(convert_to(uid, 'UTF8'), secret)
        FROM row_keys, unnest(CAST(:uids AS text[])) AS uid WHERE kind = 'decision'
    ))
"""
_SCAN = "SELECT id FROM decisions WHERE uid = ANY(CAST(:uids AS text[]))"
_TAG = "uid_tag(decrypted(uid, secret), secret)"
_OWN_KEY = "kind = 'decision' AND row_keys.number = key"
# The CASE keeps the planner from decrypting a row under another's key.
_MISTAGGED = f"{_OWN_KEY} AND CASE WHEN {_OWN_KEY} THEN tag IS DISTINCT FROM {_TAG} END"
# VACUUM FULL would keep the old rows while any database of the server has an older transaction. A
# change of type copies only the current ones, and is allowed for a column that no view uses.
REWRITE_KEYS = "ALTER TABLE row_keys ALTER due TYPE boolean USING due::integer::boolean"


def copy_into(db: Connection, table: Table, rows: Iterable[Sequence[object]]) -> None:
    """The server may log a statement's parameters, and quotes a line of text that it refuses.

    It logs nothing of a binary COPY.
    """
    with (
        closing(db.connection.cursor()) as cursor,
        cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy,
    ):
        copy.set_types(_types(table, db.dialect))
        for row in rows:
            copy.write_row(row)


@cache
def _types(table: Table, dialect: Dialect) -> list[str]:
    return [column.type.compile(dialect).lower() for column in table.c]


def decisions_about(db: Connection, uids: Collection[str]) -> list[str]:
    return list(db.scalars(text(_ABOUT), {"uids": list(uids)}))


def scan_for(db: Connection, uids: Collection[str]) -> list[str]:
    return list(db.scalars(text(_SCAN), {"uids": list(uids)}))


def tags_are_whole(db: Connection, portfolio_id: str | None) -> bool:
    query = f"SELECT count(*) FROM decision_rows, row_keys WHERE {_MISTAGGED}"
    if portfolio_id is not None:
        query += " AND portfolio_id = :portfolio"
    return not db.scalar(text(query), {"portfolio": portfolio_id})


def rebuild_tags(db: Connection) -> None:
    db.execute(text(f"UPDATE decision_rows SET tag = {_TAG} FROM row_keys WHERE {_MISTAGGED}"))


def due_keys(db: Connection) -> list[tuple[str, int]]:
    """The kind and number of each."""
    for kind in _ENCRYPTED:
        db.execute(text("SELECT note_lost_rows(:kind)"), {"kind": kind})
    due = db.execute(text("SELECT kind, number FROM row_keys WHERE due"))
    return [(row.kind, row.number) for row in due]


def replace_key(db: Connection, kind: str, number: int) -> None:
    """Only those who write under this key wait for the transaction."""
    key, own = {"kind": kind, "number": number}, "kind = :kind AND row_keys.number = :number"
    # No key is sent as a parameter, which the server might log.
    db.execute(text(f"SELECT FROM row_keys WHERE {own} FOR UPDATE"), key)
    changes = [f"{name} = encrypted(decrypted({name}, secret), fresh)" for name in _ENCRYPTED[kind]]
    if kind == "decision":
        changes.append("tag = uid_tag(decrypted(uid, secret), fresh)")
    both = f"""
        WITH replaced AS (
            UPDATE row_keys SET secret = new_secret(), due = false WHERE {own}
            RETURNING secret AS fresh
        )
        UPDATE {kind}_rows SET {", ".join(changes)}
        FROM replaced, (SELECT secret FROM row_keys WHERE {own}) AS former WHERE key = :number
    """
    db.execute(text(both), key)
