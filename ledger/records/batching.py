"""Salts new versions of records, gathers them in batches, and stores those in one step."""

import marshal
import secrets
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import outbox, versions

_IN_MEMORY = 32 << 20


class Batcher:
    """Full batches wait in a nameless file, so that other writers wait only for `store`."""

    def __init__(
        self, home: Home, portfolio: Portfolio, size: int, reason: str | None = None
    ) -> None:
        """With a reason, its batches amend records."""
        self._portfolio, self._size, self._reason = portfolio, size, reason
        self._rows: list[StoredRecord] = []
        self._senders: list[tuple[int, str]] = []
        self._manifests: list[Batch] = []
        self._file = SpooledTemporaryFile(_IN_MEMORY, dir=str(home.path))  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, uid: str, version: int, content: bytes, by: str) -> StoredRecord:
        salt, position = secrets.token_bytes(SALT_BYTES), len(self._rows)
        if not self._senders or self._senders[-1][1] != by:
            self._senders.append((position, by))
        row = StoredRecord(position, uid, version, commitment(salt, content), salt, content, None)
        self._rows.append(row)
        if len(self._rows) == self._size:
            self._close_batch()
        return row

    def store(self, db: Connection) -> None:
        """Store every batch with its outbox entry."""
        self._close_batch()
        self._file.seek(0)
        for manifest in self._manifests:
            rows = marshal.loads(self._file.read(int.from_bytes(self._file.read(8))))
            _, uids, numbers, *_ = zip(*rows, strict=True)
            versions.add(db, outbox.enqueue(db, manifest, uids, numbers).number, rows)

    def _close_batch(self) -> None:
        rows, senders, self._rows, self._senders = self._rows, self._senders, [], []
        if not rows:
            return
        fields: dict[str, Any] = {
            "portfolio_id": self._portfolio.id,
            "schema_id": self._portfolio.schema_id,
            "root": root_of(rows),
            "size": len(rows),
            "by": senders[0][1],
            "others": senders[1:],
        }
        manifest = Amendment(reason=self._reason, **fields) if self._reason else Batch(**fields)
        self._manifests.append(manifest)
        packed = marshal.dumps(list(map(tuple, rows)))
        self._file.write(len(packed).to_bytes(8) + packed)


def values_of(row: StoredRecord) -> dict[str, str]:
    salt, content = row.salt or b"", row.content or b""
    if commitment(salt, content) != row.commitment:
        message = f"Version {row.version} of the record is not what was committed."
        raise IntegrityFailure.of("record-altered", row.uid, message)
    values: dict[str, str] = orjson.loads(content)
    return values


def leaf_hash(row: StoredRecord) -> bytes:
    return merkle.leaf_hash(leaf(bytes.fromhex(row.uid), row.version, row.commitment))


def root_of(rows: Sequence[StoredRecord]) -> str | None:
    """None if a cell of a stored row has been given another type."""
    try:
        return merkle.root(list(map(leaf_hash, rows))).hex()
    except (ValueError, TypeError, AttributeError, OverflowError):
        return None
