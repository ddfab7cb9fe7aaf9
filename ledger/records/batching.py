"""Salts new versions of records, and stores them in batches with their outbox entries."""

import secrets
from typing import Any

from sqlalchemy import Connection

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import SALT_BYTES, commitment, leaf
from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import outbox, versions

# About 23 million gas and 32 KB of calldata.
BATCH_SIZE = 1000


class Batcher:
    def __init__(
        self, db: Connection, portfolio: Portfolio, by: str, reason: str | None = None
    ) -> None:
        """With a reason, its batches amend records."""
        self._db, self._reason = db, reason
        self._fields: dict[str, Any] = {
            "portfolio_id": portfolio.id,
            "schema_id": portfolio.schema_id,
            "by": by,
        }
        self._rows: list[StoredRecord] = []
        self.batches = 0

    def add(self, uid: str, version: int, content: bytes) -> None:
        salt = secrets.token_bytes(SALT_BYTES)
        committed = commitment(salt, content)
        self._rows.append(
            StoredRecord(len(self._rows), uid, version, committed, salt, content, None)
        )
        if len(self._rows) == BATCH_SIZE:
            self.close()

    def close(self) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        tree = merkle.Tree(map(leaf_hash, rows))
        fields = self._fields | {"root": tree.root().hex(), "size": tree.size}
        manifest = Amendment(reason=self._reason, **fields) if self._reason else Batch(**fields)
        uids, numbers = [row.uid for row in rows], [row.version for row in rows]
        versions.add(self._db, outbox.enqueue(self._db, manifest, uids, numbers).number, rows)
        self.batches += 1


def leaf_hash(row: StoredRecord) -> bytes:
    return merkle.leaf_hash(leaf(bytes.fromhex(row.uid), row.version, row.commitment))
