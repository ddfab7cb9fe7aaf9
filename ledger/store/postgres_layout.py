"""On PostgreSQL, what can be erased is stored encrypted, and erasure destroys the key.

PostgreSQL overwrites nothing in place, so only rewriting a table removes its old rows. The tables
`record_rows` and `decision_rows` therefore hold salts, content, sealed parts and decisions' UIDs
under the keys in `row_keys`, one for every 1,024 rows. The views `records` and `decisions` decrypt,
and their triggers encrypt. A decision is indexed by a tag, which is a hash of its UID and its key.

A key is due once it opens a value that is no longer stored: one that was emptied, changed, deleted
or rolled back. Erasure encrypts the rows of each such key under a new one, and then rewrites only
`row_keys`. The keys lie beside the rows, so they hide nothing that has not been erased.
"""

from collections.abc import Collection, Sequence
from itertools import groupby

from sqlalchemy import Connection, text

_ROWS_PER_KEY = 1024  # As in the database's function `next_key`.
_ENCRYPTED = {"record": ("salt", "content"), "decision": ("salt", "sealed", "uid")}
_ABOUT = """
    SELECT id FROM decision_rows WHERE tag = ANY(ARRAY(
        SELECT uid_tag(convert_to(uid, 'UTF8'), secret)
        FROM row_keys, unnest(CAST(:uids AS text[])) AS uid WHERE kind = 'decision'
    ))
"""
_ADD = """
    INSERT INTO record_rows (batch, position, uid, version, commitment, salt, content, erasure, key)
    SELECT batch, position, uid, version, commitment,
        encrypted(salt, secret), encrypted(content, secret), erasure, number
    FROM next_key('record', %s), unnest(
        %b::int[], %b::int[], %b::text[], %b::int[],
        %b::bytea[], %b::bytea[], %b::bytea[], %b::int[]
    ) AS given (batch, position, uid, version, commitment, salt, content, erasure)
"""
# VACUUM FULL would keep the old rows while any database of the server has an older transaction. A
# change of type copies only the current ones, and is allowed for a column that no view uses.
REWRITE_KEYS = "ALTER TABLE row_keys ALTER due TYPE boolean USING due::integer::boolean"


def add_records(db: Connection, rows: Sequence[tuple[object, ...]]) -> None:
    """As the view's trigger would, but with one statement for each key instead of each row."""
    draw = text("SELECT ARRAY(SELECT nextval('record_places') FROM generate_series(1, :count))")
    placed = zip(db.scalar(draw, {"count": len(rows)}), rows, strict=True)
    for _, group in groupby(placed, lambda pair: pair[0] // _ROWS_PER_KEY):
        places, part = zip(*group, strict=True)
        db.exec_driver_sql(_ADD, (places[0], *map(list, zip(*part, strict=True))))


def decisions_about(db: Connection, uids: Collection[str]) -> list[str]:
    return list(db.scalars(text(_ABOUT), {"uids": list(uids)}))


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
