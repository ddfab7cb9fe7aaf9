"""A portfolio's decisions as the chain numbers them, compared with the stored rows both ways."""

from collections.abc import Callable, Sequence

from scoretrail.ledger.audit.history import Event
from scoretrail.ledger.audit.inspection import PENDING, Inspection
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    StoredDecision,
    leaf_hash,
)
from scoretrail.ledger.formats.service import Review
from scoretrail.ledger.formats.stored import Entry

Opened = tuple[str, Decision, Sealed]
Rescore = Callable[[Inspection, Entry[Review], Sequence[Opened]], None]
"""Scores decisions again and notes those that differ. It needs a model, so it is passed in."""


class Log:
    def __init__(self, inspection: Inspection, portfolio_id: str, rescore: Rescore | None) -> None:
        self._inspection, self._portfolio_id, self._rescore = inspection, portfolio_id, rescore
        history = inspection.history
        self.batches = history.of(DecisionBatch.kind, portfolio_id=portfolio_id)
        erasures = history.of(DecisionErasure.kind, portfolio_id=portfolio_id)
        self._erased = {uid.hex(): event for event in erasures for uid in event.uids}

    def check_numbers(self) -> None:
        """Check that the batches leave no gap, and hold every decision that is due."""
        inspection, last = self._inspection, 0
        for batch in self.batches:
            if (first := batch.arguments["first"]) != last + 1:
                message = "The batch does not start where the one before it ended."
                inspection.note("decision-gap", batch.id, message, last + 1, first)
            last = first + batch.arguments["size"] - 1
        due = inspection.evidence.due.get(self._portfolio_id, 0)
        if due > last:
            rows = inspection.evidence.source.decisions(
                self._portfolio_id, last + 1, min(due - last, 4096)
            )
            self._note_missing(range(last + 1, min(due, last + 4096) + 1), rows, self._portfolio_id)
            message = f"{due - last:,} decisions are stored but not yet on chain."
            inspection.note(PENDING, self._portfolio_id, message)
        if (issued := inspection.evidence.issued.get(self._portfolio_id, 0)) < last:
            message = "The database counts fewer decisions than the chain holds."
            inspection.note("decision-gap", self._portfolio_id, message, last, issued)

    def batch_of(self, number: int) -> Event | None:
        for batch in self.batches:
            if number - batch.arguments["first"] in range(batch.arguments["size"]):
                return batch
        return None

    def verify(self, batch: Event, only: str | None = None) -> None:
        """With `only`, the others count just as far as the proof of that one needs them."""
        inspection = self._inspection
        entry = inspection.entry(batch.id, DecisionBatch)
        if entry is None:
            return
        manifest, before = entry.manifest, inspection.codes.total()
        rows = inspection.evidence.source.decisions(
            self._portfolio_id, manifest.first, manifest.size
        )
        if not self._note_missing(
            range(manifest.first, manifest.first + manifest.size), rows, batch.id
        ):
            root = merkle.Tree(leaf_hash(str(row.id)) for row in rows).root().hex()
            if root != manifest.root:
                message = "The batch's decisions do not hash to its root: one was replaced."
                inspection.note("batch-altered", batch.id, message, manifest.root, root)
        review = inspection.entry(manifest.review_id, Review) if manifest.links else None
        opened, overridden = [], set()
        for row in rows:
            if only in (None, row.id):
                with inspection.noting():
                    decision, sealed = row.parse()
                    self._check(row, decision, entry, review)
                    if decision.overrides:
                        overridden.add(decision.overrides)
                        self._check_override(row.id, decision, decision.overrides)
                    elif sealed:
                        opened.append((row.id, decision, sealed))
        if (
            only is None
            and inspection.codes.total() == before
            and overridden != set(manifest.overridden)
        ):
            inspection.note(
                "batch-altered", batch.id, "The batch lists other overrides than it has."
            )
        if self._rescore and review and opened and inspection.codes.total() == before:
            with inspection.noting():
                self._rescore(inspection, review, opened)

    def _check(
        self,
        row: StoredDecision,
        decision: Decision,
        batch: Entry[DecisionBatch],
        review: Entry[Review] | None,
    ) -> None:
        inspection = self._inspection
        inspection.checked["decision"] += 1
        if row.batch != batch.number:
            inspection.note("decision-altered", row.id, "The decision is filed in another batch.")
        unchecked = batch.manifest.links and review is None  # The review has its own finding.
        if not (decision.overrides or unchecked or (review and made_under(decision, review))):
            message = "The decision was not made by the live model within its approval."
            inspection.note("decision-unapproved", row.id, message)
        if row.id in self._erased:
            erasure = inspection.entry(self._erased[row.id].id, DecisionErasure)
            if erasure and (row.salt, row.sealed, row.uid, row.erasure) != (
                None,
                None,
                None,
                erasure.number,
            ):
                inspection.note(
                    "erasure-unfulfilled", row.id, "Its inputs are erased on chain, yet stored."
                )
            inspection.checked["erased-decision"] += 1
        elif row.salt is None or row.sealed is None or row.erasure is not None:
            inspection.note_emptied("decision", row.id, DecisionErasure.kind, row.erasure)

    def batches_overriding(self, id: str, after: Event) -> list[Event]:
        later = self.batches[self.batches.index(after) :]
        entries = ((batch, self._inspection.entry(batch.id, DecisionBatch)) for batch in later)
        return [batch for batch, entry in entries if entry and id in entry.manifest.overridden]

    def _check_override(self, id: str, override: Decision, original_id: str) -> None:
        original = self._inspection.evidence.source.matches(original_id).decisions.get(original_id)
        if original is None or not override.follows(original.parse()[0]):
            message = "The override does not repeat an earlier decision of the model."
            self._inspection.note("decision-unapproved", id, message)

    def _note_missing(self, numbers: range, rows: Sequence[StoredDecision], subject: str) -> bool:
        missing = sorted(set(numbers) - {row.number for row in rows})
        for number in missing:
            message = f"Decision number {number} was made, but the database lacks it."
            self._inspection.note("decision-missing", subject, message)
        return bool(missing)


def made_under(decision: Decision, review: Entry[Review]) -> bool:
    named = decision.review_id == review.id and decision.model_id == review.manifest.model_id
    return named and decision.time.timestamp() < review.manifest.expiry


def require_whole_log(inspection: Inspection, portfolio_id: str) -> None:
    """Raise IntegrityFailure if a decision was changed or dropped. Those not yet anchored pass."""
    log = Log(inspection, portfolio_id, None)
    log.check_numbers()
    for batch in log.batches:
        log.verify(batch)
    if inspection.failed:
        inspection.require_sound()
