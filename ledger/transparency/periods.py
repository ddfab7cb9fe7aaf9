"""Finds the batches that enclose a period, and its sample, by the store's own account.

It proves nothing. `verify.period` applies the same rules to what it is shown.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod, lot
from scoretrail.ledger.formats.decisions import DecisionBatch, StoredDecision
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.stored import Anchor, Entry
from scoretrail.ledger.formats.transparency import Leaf
from scoretrail.ledger.store import decisions, entries, leaves


class StoredPeriod:
    def __init__(
        self, db: Connection, portfolio_id: str, period: DecisionPeriod, size: int
    ) -> None:
        """It goes by the first `size` leaves of the log."""
        self._db, self._portfolio_id, self._period, self._size = db, portfolio_id, period, size
        self._setbacks = leaves.state(db).times.setbacks
        self.opening = entries.find(db, SchemaVersion, portfolio_id=portfolio_id)[0]
        newest = leaves.last_deciding(db, portfolio_id, size)
        end = entries.linked(db, DecisionBatch, newest).manifest.numbers.stop if newest else 1
        number = 1 + bisect_left(range(1, end), True, key=self._may_be_in_period)
        self.before = self._batch_of(number - 1) if number > 1 else None
        self.batches: list[Entry[DecisionBatch]] = []
        self.is_closed = False
        while number < end and not self.is_closed:
            self.batches.append(batch := self._batch_of(number))
            number, self.is_closed = batch.manifest.numbers.stop, self._closes(batch)

    @cached_property
    def numbers(self) -> range:
        start = self.before.manifest.numbers.stop if self.before else 1
        return range(start, self.batches[-1].manifest.numbers.stop if self.batches else start)

    def later_leaves(self) -> list[Leaf]:
        """Every leaf after the last batch, unless that closes the period. Some may be undone."""
        if self.is_closed:
            return []
        last = self.batches[-1] if self.batches else self.before or self.opening
        start = max(leaf.position for leaf in leaves.of_manifests(self._db, [last.id])) + 1
        ids = [id for id, _ in leaves.following(self._db, start)]
        found = [*leaves.of_manifests(self._db, ids), *leaves.undone(self._db, start)]
        return [leaf for leaf in found if leaf.position < self._size]

    def last_leaf(self) -> Leaf:
        newest = [leaf for leaf, _, _ in islice(leaves.newest_first(self._db, self._size), 1)]
        for leaf in (*newest, *leaves.undone(self._db, self._size - 1)):
            if leaf.position == self._size - 1:
                return leaf
        raise leaves.altered("lacks its last leaf")

    def rows(self, batch: Entry[DecisionBatch]) -> list[StoredDecision]:
        own = batch.manifest
        return decisions.numbered(self._db, self._portfolio_id, own.first, own.size)

    def drawn(self, sample: Sample) -> list[StoredDecision]:
        """In the order of their numbers. Only those with the lowest lots are read."""
        found: list[StoredDecision] = []
        for row in self._by_lot(sample.seed):
            decision, _ = row.parse()
            if self._period.holds(decision.time) and not decision.overrides:
                found.append(row)
                if len(found) == sample.size:
                    break
        return sorted(found, key=lambda row: row.number)

    def _by_lot(self, seed: int) -> Iterator[StoredDecision]:
        for number in sorted(self.numbers, key=lambda n: lot(self._portfolio_id, seed, n)):
            yield self._row(number)

    def _may_be_in_period(self, number: int) -> bool:
        return not self._period.starts_after(_anchor(self._batch_of(number)), self._setbacks)

    def _closes(self, batch: Entry[DecisionBatch]) -> bool:
        if not self._period.ends_before(_anchor(batch), self._setbacks):
            return False
        last, _ = self._row(batch.manifest.numbers[-1]).parse()
        return self._period.is_past(last.time.timestamp())

    def _batch_of(self, number: int) -> Entry[DecisionBatch]:
        for leaf in leaves.deciding(self._db, self._portfolio_id, number, number):
            batch = entries.linked(self._db, DecisionBatch, leaf.manifest_id)
            if number in batch.manifest.numbers:
                return batch
        raise leaves.altered(f"has no batch for decision number {number:,}")

    def _row(self, number: int) -> StoredDecision:
        for row in decisions.numbered(self._db, self._portfolio_id, number, 1):
            return row
        message = f"Decision number {number} was made, but the database lacks it."
        raise IntegrityFailure.of("decision-missing", self._portfolio_id, message)


def _anchor(batch: Entry[DecisionBatch]) -> Anchor:
    if batch.anchor is None:
        raise leaves.altered("has a batch that the database does not place on the chain")
    return batch.anchor
