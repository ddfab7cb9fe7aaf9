"""Salts new versions of records, gathers them in batches, and stores those in one step.

The batches of one import list its records in the order of their UIDs, so that the chain does not
show which row of the tape a UID belongs to. Each salt starts with the row's number, by which
training and export put the records back into the tape's order.
"""

import marshal
import secrets
import struct
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Self

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import ROW_BYTES, SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import outbox, versions

_IN_MEMORY = 32 << 20
_BUFFER = 1024
"""Rows are read in another order than they were written, so reading far ahead is wasted."""
_PLACE = struct.Struct("12sQI")


class Batcher:
    """Rows wait in a nameless file, so that other writers wait only for `store`."""

    def __init__(
        self, home: Home, portfolio: Portfolio, size: int, reason: str | None = None
    ) -> None:
        """With a reason, its batches amend records."""
        self._portfolio, self._size, self._reason = portfolio, size, reason
        self._places: list[bytes] = []
        """For each row, the start of its UID and then where it is in the file."""
        self._manifests: list[Batch] = []
        self._randomness, self._length = _randomness(), 0
        self._rows = SpooledTemporaryFile(_IN_MEMORY, buffering=_BUFFER, dir=str(home.path))  # noqa: SIM115
        self._batches = SpooledTemporaryFile(_IN_MEMORY, dir=str(home.path))  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()
        self._batches.close()

    def add(self, uid: str, version: int, content: bytes, by: str) -> StoredRecord:
        """The row has no position yet."""
        salt = len(self._places).to_bytes(ROW_BYTES) + next(self._randomness)
        row = StoredRecord(0, uid, version, commitment(salt, content), salt, content, None)
        packed = marshal.dumps((row[1:], by))
        self._places.append(_PLACE.pack(bytes.fromhex(uid[:24]), self._length, len(packed)))
        self._length += self._rows.write(packed)
        return row

    def close_batches(self) -> None:
        """Sort the rows into batches. This is the slow part of storing them."""
        places, self._places = sorted(self._places), []
        for start in range(0, len(places), self._size):
            rows, senders = [], list[tuple[int, str]]()
            for position, place in enumerate(places[start : start + self._size]):
                _, offset, length = _PLACE.unpack(place)
                self._rows.seek(offset)
                fields, by = marshal.loads(self._rows.read(length))
                rows.append(StoredRecord(position, *fields))
                if not senders or senders[-1][1] != by:
                    senders.append((position, by))
            self._add_batch(rows, senders)

    def store(self, db: Connection) -> None:
        """Store every batch with its outbox entry."""
        self.close_batches()
        self._batches.seek(0)
        for manifest in self._manifests:
            rows = marshal.loads(self._batches.read(int.from_bytes(self._batches.read(8))))
            _, uids, numbers, *_ = zip(*rows, strict=True)
            versions.add(db, outbox.enqueue(db, manifest, uids, numbers).number, rows)

    def _add_batch(self, rows: Sequence[StoredRecord], senders: Sequence[tuple[int, str]]) -> None:
        fields: dict[str, Any] = {
            "portfolio_id": self._portfolio.id,
            "schema_id": self._portfolio.schema_id,
            "root": root_of(rows),
            "size": len(rows),
            "part": len(self._manifests),
            "by": senders[0][1],
            "others": senders[1:],
        }
        manifest = Amendment(reason=self._reason, **fields) if self._reason else Batch(**fields)
        self._manifests.append(manifest)
        packed = marshal.dumps(list(map(tuple, rows)))
        self._batches.write(len(packed).to_bytes(8) + packed)


def _randomness() -> Iterator[bytes]:
    """The random part of each salt. The system is asked for a hundred at a time."""
    size = SALT_BYTES - ROW_BYTES
    while True:
        drawn = secrets.token_bytes(100 * size)
        for start in range(0, len(drawn), size):
            yield drawn[start : start + size]


def values_of(row: StoredRecord) -> dict[str, str]:
    salt, content = row.salt or b"", row.content or b""
    if commitment(salt, content) != row.commitment:
        message = f"Version {row.version} of the record is not what was committed."
        raise IntegrityFailure.of("record-altered", row.uid, message)
    return values_in(content, row.uid)


def leaf_hash(row: StoredRecord) -> bytes:
    return merkle.leaf_hash(leaf(bytes.fromhex(row.uid), row.version, row.commitment))


def root_of(rows: Sequence[StoredRecord]) -> str | None:
    """None if a cell of a stored row has been given another type."""
    try:
        return merkle.root(list(map(leaf_hash, rows))).hex()
    except (ValueError, TypeError, AttributeError, OverflowError):
        return None
