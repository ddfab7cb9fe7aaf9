"""The witnesses that an installation asks, and what they have cosigned."""

from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from scoretrail.ledger.formats.notes import Note, PublicKey
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.tables import cosignatures, witnesses


class StoredWitness(NamedTuple):
    key: PublicKey
    url: str
    last: Note | None
    """The newest checkpoint that it cosigned."""
    fault: str | None
    """Why the last request gave no cosignature."""
    refused: bool


def listing(db: Connection) -> list[StoredWitness]:
    """Nothing is contacted for a row that this installation did not write."""
    return [
        StoredWitness(PublicKey.parse(row.key), row.url, _note(row.note), row.fault, row.refused)
        for row in db.execute(select(witnesses).order_by(witnesses.c.key))
        if row.voucher == _mac(db, row.key, row.url)
    ]


def add(db: Connection, key: PublicKey, url: str) -> None:
    """A known witness moves to the new address, and keeps its state."""
    row = {"url": url, "voucher": _mac(db, str(key), url)}
    if not db.execute(update(witnesses).where(witnesses.c.key == str(key)).values(row)).rowcount:
        db.execute(insert(witnesses).values(key=str(key), refused=False, **row))


def remove(db: Connection, key: PublicKey) -> None:
    """Its cosignatures stay, as evidence for what it saw."""
    db.execute(delete(witnesses).where(witnesses.c.key == str(key)))


def keep(db: Connection, key: PublicKey, note: Note) -> None:
    own, size = cosignatures.c.witness == str(key), note.head.size
    if db.scalar(select(cosignatures.c.size).where(own, cosignatures.c.size == size)) is None:
        db.execute(insert(cosignatures).values(witness=str(key), size=size, note=str(note)))
    answered = update(witnesses).where(witnesses.c.key == str(key))
    db.execute(answered.values(note=str(note), fault=None, refused=False))


def note_fault(db: Connection, key: PublicKey, fault: str, *, refused: bool) -> None:
    """A refusal stands until the witness cosigns again."""
    own = update(witnesses).where(witnesses.c.key == str(key))
    if refused:
        db.execute(own.values(fault=fault, refused=True))
    else:
        db.execute(own.where(~witnesses.c.refused).values(fault=fault))


def latest(db: Connection) -> list[Note]:
    return [each.last for each in listing(db) if each.last]


def refusing(db: Connection) -> list[str]:
    return [str(each.key) for each in listing(db) if each.refused]


def first_covering(db: Connection, size: int) -> list[Note]:
    """From each witness that ever cosigned, its first checkpoint with at least `size` leaves."""
    found, column = [], cosignatures.c
    following = select(column.witness).order_by(column.witness).limit(1)
    witness = db.scalar(following)
    while witness is not None:
        own = select(column.note).where(column.witness == witness, column.size >= size)
        found.append(_note(db.scalar(own.order_by(column.size).limit(1))))
        witness = db.scalar(following.where(column.witness > witness))
    return [note for note in found if note]


def _note(text: str | None) -> Note | None:
    with suppress(ValueError):
        return Note.parse(str(text))
    return None


def _mac(db: Connection, key: str, url: str) -> str:
    return row_mac(db, f"witness {key} {url}")
