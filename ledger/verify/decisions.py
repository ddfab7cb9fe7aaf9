"""A portfolio's decisions as the chain numbers them, compared with the stored rows both ways."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import groupby

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.approvals import Review, Rollback
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    StoredDecision,
    leaf_hash,
)
from scoretrail.ledger.formats.encoding import LOCAL
from scoretrail.ledger.formats.manifests import Model, SchemaVersion
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import PENDING, Inspection
from scoretrail.ledger.verify.policy import DecisionCheck
from scoretrail.ledger.verify.timing import MISDATED, UNPROVED, BlockSpan, Previous

Opened = tuple[str, Decision, Sealed]
Rescore = Callable[[Inspection, Entry[Review], Sequence[Opened]], None]
"""Scores decisions again and notes those that differ. It needs a model, so it is passed in."""


class DecisionVerifier:
    def __init__(self, inspection: Inspection, portfolio_id: str, rescore: Rescore | None) -> None:
        self._inspection, self._portfolio_id, self._rescore = inspection, portfolio_id, rescore
        history = inspection.history
        self.batches = history.of(DecisionBatch.kind, portfolio_id=portfolio_id)
        erasures = history.of(DecisionErasure.kind, portfolio_id=portfolio_id)
        self._erased = {uid.hex(): event for event in erasures for uid in event.uids}
        self._met: set[str] = set()
        """The erased decisions that have been checked."""
        self._rollbacks = history.of(Rollback.kind, portfolio_id=portfolio_id)
        self._schemas = history.of(SchemaVersion.kind, portfolio_id=portfolio_id)
        self._inputs_barred: dict[tuple[str, str], str | None] = {}
        self._originals: dict[int, set[tuple[str, str]]] = defaultdict(set)
        """By an overridden decision's number: its ID, with that of each override."""
        self._last: StoredDecision | None = None
        """Of the batch that was verified last."""
        self._firsts = [batch.arguments["first"] for batch in self.batches]

    def check_numbers(self, start: int = 1) -> None:
        """Check that the batches leave no gap from a number on, and hold all that is due."""
        inspection, batches = self._inspection, self.batches_from(start)
        last = min(start, batches[0].arguments["first"]) - 1 if batches else 0
        for batch in batches:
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

    def batches_from(self, number: int) -> list[Event]:
        """From the last one that starts at or before this number."""
        return self.batches[max(0, bisect_right(self._firsts, number) - 1) :]

    def check_erasures(self, among: Container[str]) -> None:
        """Check the decisions that these erasures list, unless their batches were verified."""
        for id, erasure in self._erased.items():
            if erasure.id in among and id not in self._met and not self._inspection.failed:
                row = self._inspection.evidence.source.matches(id).decision(id)
                if batch := row and self.batch_of(row.number):
                    self.verify(batch, only=id)
                if id not in self._met:
                    message = f"It lists {id}, which is no decision of its portfolio."
                    self._inspection.note("link-broken", erasure.id, message)

    def check_originals(self) -> None:
        """Check that the chain holds each decision that the verified batches override."""
        for batch, numbers in groupby(sorted(self._originals), self.batch_of):
            if self._inspection.failed:
                return
            held = {row.id for row in self._proved(batch)} if batch else ()
            for original, override in sorted(x for n in numbers for x in self._originals[n]):
                if original not in held:
                    message = "The decision that it overrides is not shown to be on chain."
                    self._inspection.note("decision-unapproved", override, message)

    def batch_of(self, number: int) -> Event | None:
        place = bisect_right(self._firsts, number)
        within = (
            place and number < self._firsts[place - 1] + self.batches[place - 1].arguments["size"]
        )
        return self.batches[place - 1] if within else None

    def verify(self, batch: Event, only: str | None = None) -> None:
        """With `only`, the others count just as far as the proof of that one needs them."""
        self._inspection.covered.add(only or batch.id)
        if entry := self._inspection.entry(batch.id, DecisionBatch):
            with self._inspection.within(batch.id, only):
                self._verify(batch, entry, only)

    def _verify(self, batch: Event, entry: Entry[DecisionBatch], only: str | None) -> None:
        inspection, manifest = self._inspection, entry.manifest
        before = inspection.failures
        rows = self._rows(batch)
        self._check_root(batch, rows)
        opened, overridden, previous = [], set(), None
        proved = inspection.failures == before
        for place, row in enumerate(rows):
            if only not in (None, row.id):
                continue
            if only or not place:
                previous = self._previous(rows[place - 1] if place else self._before(batch))
            with inspection.noting():
                decision, sealed = row.parse()
                self._check_row(row, entry)
                if previous is None and decision.number > 1:
                    inspection.remarks.count(
                        "came after one that is missing or altered, and so could not be checked "
                        "for a date before that one's."
                    )
                if proved:
                    self._check_approval(row.id, decision, sealed, batch, previous)
                previous = Previous(decision.time, batch.anchor)
                if decision.overrides:
                    overridden.add(decision.overrides)
                    self._check_override(row.id, decision, sealed, batch)
                elif sealed:
                    opened.append((row.id, decision, sealed))
        self._last = rows[-1] if proved and rows else None
        if inspection.failures > before:
            return
        if only and only not in [row.id for row in rows]:
            inspection.note("decision-altered", only, "Its batch does not hold it.")
        listed = set(manifest.overridden)
        if overridden - listed or (only is None and listed - overridden):
            inspection.note(
                "batch-altered", batch.id, "The batch lists other overrides than it has."
            )
        elif self._rescore and opened and (review := inspection.entry(manifest.review_id, Review)):
            self._rescore(inspection, review, opened)

    def check_last(self, batch: Event) -> None:
        """Check just as much of an earlier batch as bounds the date of the next decision."""
        rows = self._rows(batch)
        with self._inspection.within(batch.id), self._inspection.noting():
            self._check_root(batch, rows)
            for row in rows[-1:]:
                row.parse()

    def _rows(self, batch: Event) -> list[StoredDecision]:
        first, size = batch.arguments["first"], batch.arguments["size"]
        return self._inspection.evidence.source.decisions(self._portfolio_id, first, size)

    def _proved(self, batch: Event) -> list[StoredDecision]:
        """No row unless all hash to its root. The batch has its finding when it is verified."""
        rows = self._rows(batch)
        return rows if _root(rows) == batch.arguments["root"] else []

    def _before(self, batch: Event) -> StoredDecision | None:
        """The last decision of the batch before, as that batch's root proves it."""
        number = batch.arguments["first"] - 1
        if self._last and self._last.number == number:
            return self._last
        earlier = self.batch_of(number)
        return next(reversed(self._proved(earlier)), None) if earlier else None

    def _check_root(self, batch: Event, rows: Sequence[StoredDecision]) -> None:
        first, size, committed = (batch.arguments[name] for name in ("first", "size", "root"))
        if not self._note_missing(numbers := range(first, first + size), rows, batch.id):
            root = _root(rows)
            if root != committed or [row.number for row in rows] != list(numbers):
                message = "The batch's decisions do not hash to its root: one was replaced."
                self._inspection.note("batch-altered", batch.id, message, committed, root)

    def _previous(self, row: StoredDecision | None) -> Previous | None:
        """One that cannot be read sets no bound. It has its finding when it is checked itself."""
        with suppress(IntegrityFailure):
            if row and (batch := self.batch_of(row.number)):
                return Previous(row.parse()[0].time, batch.anchor)
        return None

    def _check_row(self, row: StoredDecision, batch: Entry[DecisionBatch]) -> None:
        inspection = self._inspection
        inspection.checked["decision"] += 1
        inspection.checked["override"] += bool(row.overrides)
        if row.batch != batch.number:
            inspection.note("decision-altered", row.id, "The decision is filed in another batch.")
        if row.id in self._erased:
            erasure = inspection.entry(self._erased[row.id].id, DecisionErasure)
            inspection.holders.add(self._erased[row.id].id)
            kept = row.salt, row.sealed, row.uid, row.erasure
            if erasure and kept != (None, None, None, erasure.number):
                message = "Its inputs are erased on chain, yet stored."
                inspection.note("erasure-unfulfilled", row.id, message)
            inspection.checked["erased-decision"] += 1
            self._met.add(row.id)
        elif row.salt is None or row.sealed is None or row.erasure is not None:
            inspection.note_emptied("decision", row.id, DecisionErasure.kind, row.erasure)

    def _check_approval(
        self,
        id: str,
        decision: Decision,
        sealed: Sealed | None,
        batch: Event,
        previous: Previous | None,
    ) -> None:
        inspection, history = self._inspection, self._inspection.history
        if (approval := history.events.get(decision.review_id)) is None:
            inspection.note("decision-unapproved", id, "The decision names no approval on chain.")
            return
        if (review := inspection.entry(approval.id, Review)) is None:
            return  # The review has its own finding.
        rollbacks = (
            each
            for each in reversed(self._rollbacks)
            if each.order < batch.order and each.arguments["review_id"] == review.id
        )
        live = approval if decision.overrides else next(rollbacks, approval)
        embedded, expiry = history.registry.embedded, review.manifest.expiry
        span = BlockSpan(
            history.times, embedded, approval.anchor, expiry, live.anchor, batch.anchor
        )
        made = DecisionCheck(id, decision, sealed, batch.arguments["review_id"], span, previous)
        for finding in made.findings(review, inspection.remarks):
            inspection.add(finding)
        if not decision.overrides and (barred := self._barred(review, batch)):
            inspection.remarks.count(
                f"used {barred}, and reached the chain after the schema had ruled that out."
            )

    def _barred(self, review: Entry[Review], batch: Event) -> str | None:
        """An input that was protected or after-outcome when the batch was committed."""
        current = next((e for e in reversed(self._schemas) if e.order < batch.order), None)
        if current and (key := (review.id, current.id)) not in self._inputs_barred:
            schema = self._inspection.entry(current.id, SchemaVersion)
            model = self._inspection.entry(review.manifest.model_id, Model)
            names = schema and model and schema.manifest.definition.barred(model.manifest.features)
            self._inputs_barred[key] = repr(names[0]) if names else None
        return self._inputs_barred[review.id, current.id] if current else None

    def batches_overriding(self, id: str, after: Event) -> list[Event]:
        later = self.batches[self.batches.index(after) :]
        entries = ((batch, self._inspection.entry(batch.id, DecisionBatch)) for batch in later)
        return [batch for batch, entry in entries if entry and id in entry.manifest.overridden]

    def _check_override(
        self, id: str, override: Decision, sealed: Sealed | None, batch: Event
    ) -> None:
        inspection, original_id = self._inspection, override.overrides or ""
        row = inspection.evidence.source.matches(original_id).decision(original_id)
        original, inputs = row.parse() if row else (None, None)
        if original:
            self._originals[original.number].add((original_id, id))
        same_applicant = not (sealed and inputs) or sealed.uid == inputs.uid
        if not (original and override.follows(original) and same_applicant):
            message = "The override does not repeat an earlier decision of the model."
            inspection.note("decision-unapproved", id, message)
        elif original_id in self._erased and self._erased[original_id].order < batch.order:
            message = "The override was made after its decision had been erased."
            inspection.note("decision-unapproved", id, message)
        elif not _is_user(override.by, inspection.evidence.users):
            if override.pd and not (sealed and sealed.pd):  # Formats 1 and 2 asked for no user.
                inspection.remarks.count("overrode a model under a name that is no user's.")
            else:
                inspection.note("decision-unapproved", id, "The override is by no user.")
        elif (
            original.time - override.time
        ).total_seconds() > SKEW_SECONDS and not inspection.codes[UNPROVED]:
            inspection.note(
                MISDATED, id, "The override is dated before the decision that it overrides."
            )

    def _note_missing(self, numbers: range, rows: Sequence[StoredDecision], subject: str) -> bool:
        missing = sorted(set(numbers) - {row.number for row in rows})
        for number in missing:
            message = f"Decision number {number} was made, but the database lacks it."
            self._inspection.note("decision-missing", subject, message)
        return bool(missing)


def _is_user(name: str, users: Container[str] | None) -> bool:
    """Whoever has the home acts under their login, which no list holds."""
    if name.startswith(LOCAL):
        return bool(name.removeprefix(LOCAL).strip())
    return bool(name.strip()) if users is None else name in users


def _root(rows: Sequence[StoredDecision]) -> str:
    return merkle.Tree(leaf_hash(str(row.id)) for row in rows).root().hex()


def require_unchanged(inspection: Inspection, portfolio_id: str, start: int) -> None:
    """Raise IntegrityFailure if a decision from this number on was changed or dropped.

    Those that are not yet anchored pass.
    """
    verifier = DecisionVerifier(inspection, portfolio_id, None)
    verifier.check_numbers(start)
    for batch in verifier.batches_from(start):
        verifier.verify(batch)
    if inspection.failed:
        inspection.require_sound()
