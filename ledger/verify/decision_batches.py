"""A portfolio's batches of decisions: the numbers that they hold, and the rows that they prove.

Decisions are numbered from 1 with no gap. A batch's event gives its first number, its size, and the
Merkle root of its decisions' IDs. So the chain alone shows which decisions must exist. It takes
the chain's events from `history`, and nothing that the store says on trust.
"""

from bisect import bisect_right
from collections.abc import Sequence

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.decisions import Decision, DecisionBatch, StoredDecision, leaf_hash
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection

_MAX_PENDING_READ = 4096
"""Of the decisions that still wait for a batch, so many are looked for in the database."""


class DecisionBatches:
    def __init__(self, inspection: Inspection, portfolio_id: str) -> None:
        self._inspection, self._portfolio_id = inspection, portfolio_id
        self.batches = inspection.history.of(DecisionBatch.kind, portfolio_id=portfolio_id)
        self._firsts = [batch.arguments["first"] for batch in self.batches]

    def batch_of(self, number: int) -> Event | None:
        started = bisect_right(self._firsts, number)
        if started and number in numbers_of(self.batches[started - 1]):
            return self.batches[started - 1]
        return None

    def batches_from(self, number: int) -> list[Event]:
        """From the last one that starts at or before this number."""
        return self.batches[max(0, bisect_right(self._firsts, number) - 1) :]

    def batches_overriding(self, id: str, after: Event) -> list[Event]:
        """Those, from `after` on, whose manifests say that they override this decision."""
        later = self.batches[self.batches.index(after) :]
        entries = ((batch, self._inspection.entry(batch.id, DecisionBatch)) for batch in later)
        return [batch for batch, entry in entries if entry and id in entry.manifest.overridden]

    def check_numbers(self, start: int = 1) -> None:
        """Check that the batches leave no gap from a number on, and hold all that is due."""
        inspection, batches = self._inspection, self.batches_from(start)
        expected = min(start, numbers_of(batches[0]).start) if batches else 1
        for batch in batches:
            numbers = numbers_of(batch)
            if numbers.start != expected:
                message = "The batch does not start where the one before it ended."
                inspection.note("decision-gap", batch.id, message, expected, numbers.start)
            expected = numbers.stop
        on_chain = expected - 1
        due = inspection.evidence.due.get(self._portfolio_id, 0)
        if due > on_chain:
            waiting = range(on_chain + 1, min(due, on_chain + _MAX_PENDING_READ) + 1)
            self._check_present(waiting, self._stored(waiting), self._portfolio_id)
            message = f"{due - on_chain:,} decisions are stored but not yet on chain."
            inspection.note("pending", self._portfolio_id, message)
        issued = inspection.evidence.issued.get(self._portfolio_id, 0)
        if issued < on_chain:
            message = "The database counts fewer decisions than the chain holds."
            inspection.note("decision-gap", self._portfolio_id, message, on_chain, issued)

    def check_last(self, batch: Event) -> Decision | None:
        """Check a batch's root and its last decision, whose date bounds that of the next one.

        Returns that decision, unless there is a finding.
        """
        failures_before = self._inspection.failures
        with self._inspection.within(batch.id), self._inspection.noting():
            if rows := self._checked_rows(batch):
                last, _ = rows[-1].parse()
                if self._inspection.failures == failures_before:
                    return last
        return None

    def _checked_rows(self, batch: Event) -> list[StoredDecision]:
        """The batch's stored rows. There is a finding if one is missing or was replaced."""
        numbers, committed = numbers_of(batch), batch.arguments["root"]
        rows = self._stored(numbers)
        if self._check_present(numbers, rows, batch.id):
            root = _root(rows)
            if root != committed or [row.number for row in rows] != list(numbers):
                message = "The batch's decisions do not hash to its root: one was replaced."
                self._inspection.note("batch-altered", batch.id, message, committed, root)
        return rows

    def _proved_rows(self, batch: Event) -> list[StoredDecision]:
        """No row unless all hash to the root. The batch has its finding when it is checked."""
        rows = self._stored(numbers_of(batch))
        return rows if _root(rows) == batch.arguments["root"] else []

    def _stored(self, numbers: range) -> list[StoredDecision]:
        source = self._inspection.evidence.source
        return source.decisions(self._portfolio_id, numbers.start, numbers.stop - numbers.start)

    def _check_present(self, numbers: range, rows: Sequence[StoredDecision], subject: str) -> bool:
        """Whether each number has its row. There is a finding for each that has none."""
        missing = sorted(set(numbers) - {row.number for row in rows})
        for number in missing:
            message = f"Decision number {number} was made, but the database lacks it."
            self._inspection.note("decision-missing", subject, message)
        return not missing


def numbers_of(batch: Event) -> range:
    return range(batch.arguments["first"], batch.arguments["first"] + batch.arguments["size"])


def _root(rows: Sequence[StoredDecision]) -> str:
    return merkle.Tree(leaf_hash(str(row.id)) for row in rows).root().hex()
