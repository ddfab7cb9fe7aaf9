"""The one read through which a stored decision is shown, repeated or overridden.

A decision's ID is its own hash, so whoever rewrites both leaves a row that agrees with itself. It
is therefore proved by its batch's root, or until it has a batch by this installation's MAC.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.evidence import erased_by
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    StoredDecision,
    leaf_hash,
)
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries, failures
from scoretrail.ledger.store.decision_batches import batched


class _Batch(NamedTuple):
    numbers: range
    sound: set[str]
    """The IDs of the rows that are as they were committed."""


class CheckedRows:
    """Of one portfolio, within one transaction."""

    def __init__(self, home: Home, db: Connection, portfolio_id: str) -> None:
        self._home, self._db, self._portfolio_id = home, db, portfolio_id
        self._last_batched = batched(db, portfolio_id)
        self._failures = failures.standing(db)
        self._batches: dict[int, _Batch] = {}
        self._erasures: dict[int, set[str] | None] = {}

    def open(self, row: StoredDecision) -> tuple[Decision, Sealed | None]:
        """Raises IntegrityFailure unless it is the decision that was made, or was erased."""
        decision, sealed = row.parse()
        if not self._is_proved(row):
            message = "The decision is not the one that was made."
            raise IntegrityFailure.of("decision-altered", row.id, message)
        if sealed is None and not self._is_erased(row):
            message = "The decision is emptied, but not erased on chain."
            raise IntegrityFailure.of("decision-destroyed", row.id, message)
        if found := [each.finding for each in self._failures if each.finding.subject == row.id]:
            raise IntegrityFailure(found)
        return decision, sealed

    def _is_proved(self, row: StoredDecision) -> bool:
        if row.batch is None:
            vouched = decisions.ids_numbered(self._db, self._portfolio_id, row.number, 1)
            return row.number > self._last_batched and vouched.get(row.number) == row.id
        if row.batch not in self._batches:
            self._batches[row.batch] = self._batch(
                entries.linked(self._db, DecisionBatch, row.batch)
            )
        batch = self._batches[row.batch]
        return row.number in batch.numbers and row.id in batch.sound

    def _batch(self, entry: Entry[DecisionBatch]) -> _Batch:
        manifest = entry.manifest
        span = self._portfolio_id, manifest.first, manifest.size
        numbers = range(manifest.first, manifest.first + manifest.size)
        if any(
            each.finding.subject == entry.id and each.finding.code.startswith("manifest-")
            for each in self._failures
        ):
            return _Batch(numbers, set())
        ids = decisions.ids_stored(self._db, *span)
        if merkle.root([leaf_hash(str(id)) for id in ids]).hex() == manifest.root:
            return _Batch(numbers, set(ids))
        # One damaged row must not hide the others. If none lacks its MAC, any could be the one.
        vouched = decisions.ids_numbered(self._db, *span)
        return _Batch(numbers, set(vouched.values()) if len(vouched) < manifest.size else set())

    def _is_erased(self, row: StoredDecision) -> bool:
        if row.erasure is None:
            return False
        if row.erasure not in self._erasures:
            self._erasures[row.erasure] = erased_by(
                self._home, self._db, entries.linked(self._db, DecisionErasure, row.erasure)
            )
        listed = self._erasures[row.erasure]
        return listed is None or row.id in listed
