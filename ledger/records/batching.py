"""Salts new versions of records, and stores them in batches with their outbox entries."""

import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import outbox, versions


class Batcher:
    def __init__(
        self, db: Connection, portfolio: Portfolio, size: int, reason: str | None = None
    ) -> None:
        """With a reason, its batches amend records."""
        self._db, self._portfolio, self._size, self._reason = db, portfolio, size, reason
        self._rows: list[StoredRecord] = []
        self._senders: list[tuple[int, str]] = []

    def add(self, uid: str, version: int, content: bytes, by: str) -> None:
        salt, position = secrets.token_bytes(SALT_BYTES), len(self._rows)
        if not self._senders or self._senders[-1][1] != by:
            self._senders.append((position, by))
        self._rows.append(
            StoredRecord(position, uid, version, commitment(salt, content), salt, content, None)
        )
        if len(self._rows) == self._size:
            self.close()

    def staged(self) -> dict[str, StoredRecord]:
        return {row.uid: row for row in self._rows}

    def close(self) -> None:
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
        uids, numbers = [row.uid for row in rows], [row.version for row in rows]
        versions.add(self._db, outbox.enqueue(self._db, manifest, uids, numbers).number, rows)


def leaf_hash(row: StoredRecord) -> bytes:
    return merkle.leaf_hash(leaf(bytes.fromhex(row.uid), row.version, row.commitment))


def root_of(rows: Sequence[StoredRecord]) -> str | None:
    """None if a cell of a stored row has been given another type."""
    try:
        return merkle.Tree(map(leaf_hash, rows)).root().hex()
    except (ValueError, TypeError, AttributeError, OverflowError):
        return None
