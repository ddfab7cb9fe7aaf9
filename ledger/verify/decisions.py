"""An audit's check of the decisions in a batch.

Each must hash to the batch's root, be stored as it was committed or erased as the chain says, and
follow from an approval that was live. An override must repeat an earlier decision of the model.
The applicant's values are taken on trust, as the lender sealed them.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.approvals import Review, Rollback
from scoretrail.ledger.formats.deciding.rulebook import Rulebook
from scoretrail.ledger.formats.deciding.teller import Teller
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    Sealed,
    StoredDecision,
)
from scoretrail.ledger.formats.encoding import LOCAL
from scoretrail.ledger.formats.legacy.decisions import needed_no_user
from scoretrail.ledger.formats.manifests import Model, SchemaVersion
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.decision_batches import DecisionBatches
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.policy import DecisionCheck
from scoretrail.ledger.verify.policy_provenance import policy_provenance
from scoretrail.ledger.verify.repeats import LinkCheck, fault_in_own_link
from scoretrail.ledger.verify.retirements import retired_before
from scoretrail.ledger.verify.timing import BlockSpan, Previous


class Opened(NamedTuple):
    """A model's decision whose inputs are not erased."""

    id: str
    decision: Decision
    sealed: Sealed


Rescore = Callable[[Inspection, Entry[Review], Sequence[Opened]], None]
"""Scores decisions again and notes those that differ. It needs a model, so it is passed in."""
Watch = Callable[[str, Decision, Sealed | None, Event], None]
"""Hears of each decision that is proved with its whole batch: its ID, its parts and that batch."""


class DecisionVerifier(DecisionBatches):
    def __init__(
        self,
        inspection: Inspection,
        portfolio_id: str,
        rescore: Rescore | None,
        watch: Watch | None = None,
    ) -> None:
        super().__init__(inspection, portfolio_id)
        self._watch = watch
        self._rescore, history = rescore, inspection.history
        self._rollbacks = history.of(Rollback.kind, portfolio_id=portfolio_id)
        self._schemas = history.of(SchemaVersion.kind, portfolio_id=portfolio_id)
        erasures = history.of(DecisionErasure.kind, portfolio_id=portfolio_id)
        self._erasures = {uid.hex(): event for event in erasures for uid in event.uids}
        """By the ID of each decision that the chain says is erased."""
        self._checked_erased: set[str] = set()
        self._overridden: dict[int, set[tuple[str, str]]] = defaultdict(set)
        """By an overridden decision's number: its ID, with that of each override."""
        self._barred_inputs: dict[tuple[str, str, str], Sequence[str]] = {}
        """By the IDs of an approval, a model and a schema."""
        self._tellers: dict[str, Teller | None] = {}
        self._rulebooks: dict[tuple[str, str], Rulebook] = {}
        """The last one, by the IDs of its approval and its batch."""
        self._links = LinkCheck()
        self._last_proved: StoredDecision | None = None
        """The last row of the batch that was verified last, which saves reading that again."""

    def verify(self, batch: Event, only: str | None = None) -> None:
        """With `only`, the other decisions count just as far as the proof of that one needs."""
        self._inspection.covered.add(only or batch.id)
        if entry := self._inspection.entry(batch.id, DecisionBatch):
            with self._inspection.within(batch.id, only):
                self._verify(batch, entry, only)

    def check_erasures(self, among: Container[str]) -> None:
        """Check the decisions that these erasures list, unless their batches were verified."""
        inspection = self._inspection
        for id, erasure in self._erasures.items():
            if erasure.id not in among or id in self._checked_erased or inspection.failed:
                continue
            row = self._stored_with_id(id)
            if row and (batch := self.batch_of(row.number)):
                self.verify(batch, only=id)
            if id not in self._checked_erased:
                message = f"It lists {id}, which is no decision of its portfolio."
                inspection.note("link-broken", erasure.id, message)

    def check_originals(self) -> None:
        """Check that the chain holds each decision that the verified batches override."""
        for batch, numbers in groupby(sorted(self._overridden), self.batch_of):
            if self._inspection.failed:
                return
            proved = {row.id for row in self._proved_rows(batch)} if batch else set()
            pairs = [pair for number in numbers for pair in self._overridden[number]]
            for original_id, override_id in sorted(pairs):
                if original_id not in proved:
                    message = "The decision that it overrides is not shown to be on chain."
                    self._inspection.note("decision-unapproved", override_id, message)

    def _verify(self, batch: Event, entry: Entry[DecisionBatch], only: str | None) -> None:
        inspection, failures_before = self._inspection, self._inspection.failures
        rows = self._checked_rows(batch)
        is_proved = inspection.failures == failures_before
        to_replay, overridden, previous = [], set(), None
        for place, row in enumerate(rows):
            if only and row.id != only:
                continue
            if place == 0:
                previous = self._as_previous(self._row_before(batch))
            elif only:
                previous = self._as_previous(rows[place - 1])
            with inspection.noting():
                decision, sealed = row.parse()
                self._check_storage(row, entry)
                if previous is None and decision.number > 1:
                    inspection.remarks.count(
                        "came after one that is missing or altered, and so could not be checked "
                        "for a date before that one's."
                    )
                if is_proved:
                    self._check_approval(row.id, decision, sealed, batch, previous)
                    self._check_link(row.id, decision, sealed, is_alone=bool(only))
                    if self._watch and not only:
                        self._watch(row.id, decision, sealed, batch)
                previous = Previous(decision.time, batch.anchor)
                if decision.overrides:
                    overridden.add(decision.overrides)
                    self._check_override(row.id, decision, decision.overrides, sealed, batch)
                elif sealed:
                    to_replay.append(Opened(row.id, decision, sealed))
        self._last_proved = rows[-1] if is_proved and rows else None
        if inspection.failures > failures_before:
            return
        if only and only not in [row.id for row in rows]:
            inspection.note("decision-altered", only, "Its batch does not hold it.")
        listed = set(entry.manifest.overridden)
        lists_its_overrides = overridden <= listed if only else overridden == listed
        if not lists_its_overrides:
            message = "The batch lists other overrides than it has."
            inspection.note("batch-altered", batch.id, message)
            return
        review_id = entry.manifest.review_id
        if self._rescore and to_replay and (review := inspection.entry(review_id, Review)):
            self._rescore(inspection, review, to_replay)

    def _row_before(self, batch: Event) -> StoredDecision | None:
        """The last decision of the batch before, as that batch's root proves it."""
        number = batch.arguments["first"] - 1
        if self._last_proved and self._last_proved.number == number:
            return self._last_proved
        earlier = self.batch_of(number)
        rows = self._proved_rows(earlier) if earlier else []
        return rows[-1] if rows else None

    def _as_previous(self, row: StoredDecision | None) -> Previous | None:
        """One that cannot be read bounds no date. It has its finding when it is checked itself."""
        with suppress(IntegrityFailure):
            if row and (batch := self.batch_of(row.number)):
                decision, _ = row.parse()
                return Previous(decision.time, batch.anchor)
        return None

    def _check_storage(self, row: StoredDecision, batch: Entry[DecisionBatch]) -> None:
        """The row must be filed in its batch, and be emptied if and only if the chain says so."""
        inspection = self._inspection
        inspection.checked["decision"] += 1
        inspection.checked["override"] += 1 if row.overrides else 0
        if row.batch != batch.number:
            inspection.note("decision-altered", row.id, "The decision is filed in another batch.")
        if event := self._erasures.get(row.id):
            erasure = inspection.entry(event.id, DecisionErasure)
            is_emptied = row.salt is None and row.sealed is None and row.uid is None
            if erasure and not (is_emptied and row.erasure == erasure.number):
                message = "Its inputs are erased on chain, yet stored."
                inspection.note("erasure-unfulfilled", row.id, message)
            inspection.holders.add(event.id)
            inspection.checked["erased-decision"] += 1
            self._checked_erased.add(row.id)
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
        went_live = approval if decision.overrides else self._went_live(approval, batch)
        span = BlockSpan(
            times=history.times,
            embedded=history.registry.embedded,
            approval=approval.anchor,
            expiry=review.manifest.expiry,
            live=went_live.anchor,
            batch=batch.anchor,
        )
        live_id, rulebook = batch.arguments["review_id"], self._rulebook(review, batch)
        check = DecisionCheck(
            id, decision, sealed, live_id, span, previous, rulebook, self._teller(review)
        )
        for finding in check.findings(review, inspection.remarks):
            inspection.add(finding)
        if not decision.overrides and (barred := self._barred(review, decision.model_id, batch)):
            inspection.remarks.count(
                f"used {barred[0]!r}, and reached the chain after the schema had ruled that out."
            )

    def _check_link(
        self, id: str, decision: Decision, sealed: Sealed | None, *, is_alone: bool
    ) -> None:
        if is_alone:
            fault = fault_in_own_link(decision, sealed, self._stored_with_id) if sealed else None
        else:
            fault = self._links.fault(id, decision, sealed)
        if fault:
            self._inspection.note("decision-mislinked", id, fault)
        elif sealed and sealed.earlier and (is_alone or not self._links.is_whole):
            self._inspection.remarks.count(
                "counted earlier decisions of the same loan. Only an audit of the whole portfolio "
                "shows that none was left out."
            )

    def _rulebook(self, review: Entry[Review], batch: Event) -> Rulebook | None:
        if (key := (review.id, batch.id)) not in self._rulebooks and review.manifest.policy:
            retired = retired_before(self._inspection, review, batch)
            rulebook = Rulebook(review.manifest.policy, review.manifest.model_id, retired)
            self._rulebooks = {key: rulebook}
        return self._rulebooks.get(key)

    def _teller(self, review: Entry[Review]) -> Teller | None:
        if review.id not in self._tellers and (policy := review.manifest.policy):
            self._tellers[review.id] = None
            with suppress(IntegrityFailure, Unavailable):  # The approval's check has the finding.
                manifests, model_id = self._inspection.apart(), review.manifest.model_id
                self._tellers[review.id] = policy_provenance(manifests, model_id, policy).teller
        return self._tellers.get(review.id)

    def _went_live(self, approval: Event, batch: Event) -> Event:
        """The last rollback to the approval before this batch, or else the approval itself."""
        for rollback in reversed(self._rollbacks):
            if rollback.order < batch.order and rollback.arguments["review_id"] == approval.id:
                return rollback
        return approval

    def _barred(self, review: Entry[Review], model_id: str, batch: Event) -> Sequence[str]:
        """What the model or the policy read, although the schema of the batch's time barred it."""
        current = next((each for each in reversed(self._schemas) if each.order < batch.order), None)
        if current is None:
            return ()
        if (key := (review.id, model_id, current.id)) not in self._barred_inputs:
            schema = self._inspection.entry(current.id, SchemaVersion)
            model = self._inspection.apart().entry(model_id, Model)
            policy = review.manifest.policy
            unconfirmed = policy.unconfirmed_columns if policy else ()
            self._barred_inputs[key] = (
                schema.manifest.definition.barred({*model.manifest.features, *unconfirmed})
                if schema and model
                else ()
            )
        return self._barred_inputs[key]

    def _check_override(
        self, id: str, override: Decision, original_id: str, sealed: Sealed | None, batch: Event
    ) -> None:
        """`check_originals` later proves that the decision which is read here is on chain."""
        inspection, row = self._inspection, self._stored_with_id(original_id)
        original, original_sealed = row.parse() if row else (None, None)
        if original:
            self._overridden[original.number].add((original_id, id))
        erasure = self._erasures.get(original_id)
        is_of_another = sealed and original_sealed and sealed.uid != original_sealed.uid
        if original is None or is_of_another or not override.follows(original):
            message = "The override does not repeat an earlier decision of the model."
            inspection.note("decision-unapproved", id, message)
        elif erasure and erasure.order < batch.order:
            message = "The override was made after its decision had been erased."
            inspection.note("decision-unapproved", id, message)
        elif not _is_user(override.by, inspection.evidence.users):
            if needed_no_user(override, sealed):
                inspection.remarks.count("overrode a model under a name that is no user's.")
            else:
                inspection.note("decision-unapproved", id, "The override is by no user.")
        elif _is_dated_before(override, original) and not inspection.codes["time-unproved"]:
            message = "The override is dated before the decision that it overrides."
            inspection.note("decision-misdated", id, message)

    def _stored_with_id(self, id: str) -> StoredDecision | None:
        return self._inspection.evidence.source.matches(id).decision(id)


def _is_dated_before(override: Decision, original: Decision) -> bool:
    return (original.time - override.time).total_seconds() > SKEW_SECONDS


def _is_user(name: str, users: Container[str] | None) -> bool:
    """Whoever has the home acts under their login, which no list holds."""
    if name.startswith(LOCAL):
        return bool(name.removeprefix(LOCAL).strip())
    return bool(name.strip()) if users is None else name in users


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
