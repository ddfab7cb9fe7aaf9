"""Checks the bundle of a period: that it is complete, its approvals, and its sample.

Every decision's body must hash up to its batch, and fit a validly signed approval. The sample is
drawn again, and each decision of it is checked as in a bundle of its own. The other decisions'
sealed parts stay closed, so what they hold is taken on trust.
"""

import datetime
from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.approvals import Enrolment, Review
from scoretrail.ledger.formats.artefacts import REPLAYING, file_name
from scoretrail.ledger.formats.bundle import (
    Bundle,
    OpenedDecision,
    ProvedPeriod,
    WithheldBody,
    artefact_key,
)
from scoretrail.ledger.formats.decisions import (
    Decision,
    DecisionBatch,
    DecisionErasure,
    decision_id,
    leaf_hash,
    open_decision,
)
from scoretrail.ledger.formats.manifests import NOTHING, SchemaVersion
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.formats.transparency import ProvedLeaf, leaf_prefix
from scoretrail.ledger.verify.bundle_decision import Approval, approval_of, check_sealed
from scoretrail.ledger.verify.bundle_proofs import Anchored, refuse
from scoretrail.ledger.verify.decision_batches import numbers_of
from scoretrail.ledger.verify.findings import INCOMPLETE_CODES
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.period import (
    Enclosure,
    Made,
    Reach,
    Tally,
    enclose,
    unreplayable,
    withheld_entry,
)
from scoretrail.ledger.verify.period_figures import PeriodFigures, Replay
from scoretrail.ledger.verify.policy import DecisionCheck
from scoretrail.ledger.verify.remarks import Remarks, counted
from scoretrail.ledger.verify.replay import Replayer, mismatch, models_to_replay
from scoretrail.ledger.verify.timing import Previous

_OUTSIDE_THE_SAMPLE = (
    "Outside the sample, a decision was held to its approval only by its model, date, grade and "
    "outcome. The bundle has none of its values, so no rule was applied to it. An audit does that."
)


class CheckedPeriod(NamedTuple):
    figures: PeriodFigures
    unsettled: list[Finding]
    limits: list[str]


class PeriodCheck:
    def __init__(self, anchored: Anchored, bundle: Bundle, remarks: Remarks) -> None:
        assert bundle.period
        assert bundle.checkpoint.log_head  # Or the bundle could not be read.
        self._anchored, self._bundle, self._remarks = anchored, bundle, remarks
        self._proved: ProvedPeriod = bundle.period
        self._log = bundle.checkpoint.log_head
        self._tally = Tally(self._proved.asked, bundle.sample)
        self._approvals: dict[str, Approval] = {}
        self._unsettled: list[Finding] = []
        self._withheld: set[str] = set()
        """The decisions that come without their bodies."""
        self._used: set[str] = set()
        """Of the entries that come without a manifest."""

    def run(self, kept_size: int, *, personal: bool, needs_model: bool) -> CheckedPeriod:
        """`kept_size` is that of the log in the verifier's newest checkpoint, or 0."""
        anchored, tally = self._anchored, self._tally
        schemas = self._events(SchemaVersion.kind)
        if not schemas or schemas[0].arguments["version"] != 1:
            refuse("manifest-missing", self._bundle.subject_id, "The bundle lacks the portfolio.")
        name = anchored.require(schemas[0].id, SchemaVersion).manifest.name
        enclosure = self._enclose()
        if not enclosure.is_closed:
            self._require_every_entry_after(enclosure.last or schemas[0])
        self._check_decisions(enclosure)
        replays = list(self._check_sample(needs_model))
        self._unsettled += unreplayable(self._bundle.subject_id, replays)
        if surplus := {each.id for each in self._proved.events} - self._used:
            refuse("bundle-surplus", min(surplus), "This entry proves nothing about the period.")

        newest = max(anchored.events.values(), key=lambda event: event.anchor.block)
        reach, approvals = Reach.of_bundle(newest.anchor.time), list(self._deciding())
        figures = tally.figures(name, enclosure, reach, approvals, replays, personal=personal)
        limits = [*self._against_checkpoint(enclosure, kept_size), *tally.limits(figures)]
        if figures.decisions > len(replays):
            limits.append(_OUTSIDE_THE_SAMPLE)
        if self._withheld:
            limits.append(
                f"For {counted(len(self._withheld), 'decision')} the bundle shows only the date, "
                "the outcome and the approval, as it must for those of release 0.2.0, whose bodies "
                "hold a PD. No grade or model of theirs was checked."
            )
        return CheckedPeriod(figures, self._unsettled, limits)

    def _events(self, kind: str) -> list[Event]:
        """The portfolio's, in the order of the log."""
        places = {leaf.manifest_id: leaf.position for leaf in self._anchored.leaves}
        own = (
            event
            for event in self._anchored.events.values()
            if event.kind == kind and event.arguments["portfolio_id"] == self._bundle.subject_id
        )
        return sorted(own, key=lambda event: places[event.id])

    def _enclose(self) -> Enclosure:
        proved, shown = self._proved, self._events(DecisionBatch.kind)
        last = proved.last_leaf
        is_last = last.position == self._log.size - 1
        if not is_last or any(each.block > last.block for each in proved.setbacks):
            raise IntegrityFailure([withheld_entry(self._log.size - 1)])
        self._require_in_log(last)

        def last_date(batch: Event) -> datetime.datetime:
            return self._open(batch)[-1].decision.time

        enclosure = enclose(proved.asked, shown, proved.setbacks, last_date)
        if proved.bodies.keys() - {batch.id for batch in enclosure.batches}:
            refuse("bundle-surplus", "bodies", "The bundle holds a batch that is not the period's.")
        if enclosure.before:
            self._used.add(enclosure.before.id)
        return enclosure

    def _require_in_log(self, leaf: ProvedLeaf) -> None:
        if not leaf.is_in(self._log, leaf_prefix(self._anchored.registry), self._proved.setbacks):
            message = "The log does not hold this entry, or a setback of its clock is withheld."
            refuse("period-incomplete", leaf.manifest_id, message)

    def _require_every_entry_after(self, start: Event) -> None:
        """None of them is a batch of the portfolio, or the enclosure would have it."""
        anchored = self._anchored
        shown = {leaf.position: leaf.manifest_id for leaf in anchored.leaves}
        first = next(position for position, id in shown.items() if id == start.id)
        for leaf in self._proved.undone:
            self._require_in_log(leaf)
            if leaf.manifest_id in anchored.events:  # It was mined again, so its kind is known.
                shown[leaf.position] = leaf.manifest_id
        for position in range(first, self._log.size):
            if position not in shown:
                raise IntegrityFailure([withheld_entry(position)])
            self._used.add(shown[position])

    def _against_checkpoint(self, enclosure: Enclosure, kept_size: int) -> Iterator[str]:
        """The lender chose where the bundle's log ends, and the verifier where theirs does."""
        unseen = kept_size - self._log.size
        if unseen > 0 and not enclosure.is_closed:
            message = (
                f"Your checkpoint has {counted(unseen, 'entry')} that the bundle lacks, which "
                "could hold decisions of the period. Ask for a bundle that is packed after it."
            )
            self._unsettled.append(Finding.of("period-unproved", f"log size {kept_size}", message))
        elif unseen > 0 and self._anchored.registry.embedded:
            yield (
                "The bundle was packed before your checkpoint. If the operator's clock went back "
                "into the period after that, it lacks the decisions that were made then."
            )
        elif unseen < 0 and (self._anchored.registry.embedded or not enclosure.is_closed):
            yield (
                "That no later decision belongs to the period rests on the end of the lender's "
                "log, which no checkpoint of yours covers. Take one as the bundle is packed."
            )

    def _open(self, batch: Event) -> list[Made]:
        """Its decisions without their sealed parts, once they hash to its root."""
        bodies, numbers = self._proved.bodies.get(batch.id, ()), numbers_of(batch)
        ids = [decision_id(each.encode()) if isinstance(each, str) else each.id for each in bodies]
        if len(bodies) != len(numbers):
            message = "The bundle does not hold every decision of this batch."
            raise IntegrityFailure.of(
                "period-incomplete", batch.id, message, len(numbers), len(bodies)
            )
        if merkle.root(list(map(leaf_hash, ids))).hex() != batch.arguments["root"]:
            refuse("batch-altered", batch.id, "The batch's decisions do not hash to its root.")
        made = []
        for number, id, body in zip(numbers, ids, bodies, strict=True):
            if isinstance(body, WithheldBody):
                decision = self._stand_in(id, number, body)
            else:
                decision, _ = open_decision(id, body.encode(), salt=None, content=None)
            if (decision.portfolio_id, decision.number) != (self._bundle.subject_id, number):
                refuse("decision-altered", id, "The decision is filed under another number.")
            made.append(Made(id, decision, None, batch))
        return made

    def _stand_in(self, id: str, number: int, body: WithheldBody) -> Decision:
        """What the ID proves. The policies of that release had one model, so it is known too."""
        approval = self._approval(body.review_id)
        if not approval.named.policy.is_plain:
            refuse("decision-missing", id, "The decision's body is withheld.")
        self._withheld.add(id)
        return Decision(
            **body.model_dump(exclude={"body_hash"}),
            portfolio_id=self._bundle.subject_id,
            number=number,
            by="",
            model_id=approval.review.manifest.model_id,
            grade="",
            sealed=NOTHING,
        )

    def _check_decisions(self, enclosure: Enclosure) -> None:
        previous, unread = None, Remarks()  # These would call each closed decision erased.
        for batch in enclosure.batches:
            listed = self._anchored.require(batch.id, DecisionBatch).manifest.overridden
            decided = self._open(batch)
            if {each.decision.overrides for each in decided} - {None} != set(listed):
                refuse("batch-altered", batch.id, "The batch lists other overrides than it has.")
            for made in decided:
                self._hold_to_policy(made, previous, unread)
                self._remarks.on_delay((batch.anchor.time - made.decision.time).total_seconds())
                self._tally.add(made)
                previous = Previous(made.decision.time, batch.anchor)

    def _approval(self, id: str) -> Approval:
        if id not in self._approvals:
            self._approvals[id] = approval_of(self._anchored, id, self._remarks)
        return self._approvals[id]

    def _hold_to_policy(self, made: Made, previous: Previous | None, remarks: Remarks) -> None:
        approval = self._approval(made.decision.review_id)
        check = DecisionCheck(
            made.id,
            made.decision,
            made.sealed,
            made.batch.arguments["review_id"],
            approval.span(self._anchored, made.batch.anchor),
            previous,
            teller=approval.named.teller,
            has_grade=made.id not in self._withheld,
        )
        findings = list(check.findings(approval.review, remarks))
        if any(finding.code not in INCOMPLETE_CODES for finding in findings):
            raise IntegrityFailure(findings)
        if made.sealed is None:  # Opening it finds the same again.
            self._unsettled += findings

    def _check_sample(self, needs_model: bool) -> Iterator[tuple[Made, Replay]]:
        bundle, drawn, opened = self._bundle, self._tally.drawn(), self._proved.opened
        if [made.decision.number for made in drawn] != [each.number for each in opened]:
            message = "The bundle opens other decisions than its seed draws."
            refuse("sample-mismatch", bundle.subject_id, message)
        files: dict[str, bytes] = {}
        replayers: dict[str, Replayer] = {}
        keys: set[str] = set()
        for closed, given in zip(drawn, opened, strict=True):
            made = self._unseal(closed, given)
            if made.sealed is None:
                yield made, "erased"
                continue
            approval = self._approval(made.decision.review_id)
            self._hold_to_policy(made, None, Remarks())
            check_sealed(self._anchored, approval, made, given.slices, self._remarks)
            if not bundle.artefacts:
                if needs_model:
                    message = "The bundle has no model, so its sample cannot be replayed."
                    self._unsettled.append(Finding.of("not-replayed", made.id, message))
                yield made, "not replayed"
                continue
            for id in models_to_replay(approval.named, made.decision, made.sealed):
                for field in REPLAYING:
                    if (key := artefact_key(field, id)) not in keys and key in bundle.artefacts:
                        name = file_name(approval.named.models[id].model.manifest, field)
                        files[name] = bytes.fromhex(bundle.artefacts[key])
                    keys.add(key)
            replayer = replayers.setdefault(approval.review.id, Replayer(approval.named, files.get))
            if parts := replayer.departures(made.decision, made.sealed):
                raise IntegrityFailure([mismatch(made.id, parts)])
            yield made, "agrees"
        if bundle.artefacts.keys() - keys:
            refuse("bundle-surplus", "artefacts", "The bundle holds a file that replays nothing.")

    def _unseal(self, made: Made, given: OpenedDecision) -> Made:
        place = made.decision.number - numbers_of(made.batch).start
        body = self._proved.bodies[made.batch.id][place]
        if isinstance(body, WithheldBody):
            refuse("decision-missing", made.id, "The decision is drawn, but its body is withheld.")
        if given.salt is None and given.sealed is None and not given.slices:
            uid = bytes.fromhex(made.id)
            erasures = [each for each in self._events(DecisionErasure.kind) if uid in each.uids]
            if not erasures:
                message = "It is drawn and its content is withheld, but no erasure is shown."
                refuse("decision-destroyed", made.id, message)
            self._used.add(erasures[0].id)
            return made
        salt, content = bytes.fromhex(given.salt or ""), (given.sealed or "").encode()
        return Made(made.id, *open_decision(made.id, body.encode(), salt, content), made.batch)

    def _deciding(self) -> Iterator[tuple[Entry[Review], Enrolment]]:
        for id in self._tally.uses:
            yield self._approvals[id].review, self._approvals[id].enrolment
