"""An audit of the decisions that a portfolio made in one period.

Each batch that encloses the period (`period`) is checked as in any audit, with its approval and all
that this was made from. The sample is then replayed. It takes nothing on trust from the store: an
excerpt must show every entry of the log that could hide a decision of the period.
"""

import datetime
from collections.abc import Iterator
from itertools import groupby

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.approvals import Enrolment, Review
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.decision_batches import DecisionBatches
from scoretrail.ledger.verify.decisions import Opened, Rescore
from scoretrail.ledger.verify.entry_check import Derive, EntryCheck
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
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


class PeriodAudit:
    def __init__(
        self, inspection: Inspection, period: DecisionPeriod, sample: Sample | None
    ) -> None:
        self._inspection = inspection
        self.tally = Tally(period, sample)

    def check(
        self,
        portfolio_id: str,
        rescore: Rescore | None,
        derive: Derive | None,
        *,
        deep: bool,
        personal: bool,
    ) -> PeriodFigures:
        """Raises IntegrityFailure if the period cannot be enclosed."""
        inspection, tally = self._inspection, self.tally
        opening = inspection.history.of(SchemaVersion.kind, portfolio_id=portfolio_id)[0]
        name = inspection.require(opening.id, SchemaVersion).manifest.name
        batches = DecisionBatches(inspection, portfolio_id)

        def last_date(batch: Event) -> datetime.datetime:
            decision = batches.check_last(batch)
            if decision is None:
                raise IntegrityFailure(inspection.findings)
            return decision.time

        setbacks = inspection.history.times.setbacks
        enclosure = enclose(tally.period, batches.batches, setbacks, last_date)
        self._require_no_entry_withheld(enclosure, opening)
        if not enclosure.is_closed:  # A decision that still waits for the chain may be of it.
            batches.check_numbers(max(1, enclosure.numbers.stop - 1))
        reach = Reach.of_audit(is_whole=not inspection.findings)

        entries = EntryCheck(
            inspection, rescore if deep else None, derive, lambda *made: tally.add(Made(*made))
        )
        entries.check([opening.id, *(batch.id for batch in enclosure.batches)])
        replays = list(self._replay(rescore, was_done=deep))
        for finding in unreplayable(portfolio_id, replays):
            inspection.add(finding)
        approvals = list(self._approvals())
        return tally.figures(name, enclosure, reach, approvals, replays, personal=personal)

    def _require_no_entry_withheld(self, enclosure: Enclosure, opening: Event) -> None:
        """Of an excerpt. Its last entry proves every setback of the clock."""
        evidence, history = self._inspection.evidence, self._inspection.history
        if evidence.leaves is None:
            return
        first = evidence.excerpt_size - 1
        if not enclosure.is_closed:
            first = min(first, evidence.leaves[(enclosure.last or opening).id].position)
        read = history.events.keys() | history.foreign.keys()
        shown = {leaf.position for id, leaf in evidence.leaves.items() if id in read}
        for position in range(first, evidence.excerpt_size):
            if position not in shown:
                raise IntegrityFailure([withheld_entry(position)])

    def _replay(self, rescore: Rescore | None, *, was_done: bool) -> Iterator[tuple[Made, Replay]]:
        """A batch at a time, since all its decisions met the same models."""
        inspection = self._inspection
        for _, alike in groupby(self.tally.drawn(), lambda made: made.batch.id):
            drawn = list(alike)
            opened = [Opened(each.id, each.decision, each.sealed) for each in drawn if each.sealed]
            is_replayed = rescore is not None and not inspection.failed
            if rescore and is_replayed and opened and not was_done:
                review = inspection.entry(drawn[0].decision.review_id, Review)
                before = inspection.checked["rescored"]
                if review:
                    with inspection.noting():
                        rescore(inspection, review, opened)
                is_replayed = inspection.checked["rescored"] - before == len(opened)
            for made in drawn:
                if made.sealed is None:
                    yield made, "erased"
                elif (made.id, "decision-mismatch") in inspection.blamed:
                    yield made, "differs"
                else:
                    yield made, "agrees" if is_replayed else "not replayed"

    def _approvals(self) -> Iterator[tuple[Entry[Review], Enrolment]]:
        """One that cannot be read has its finding from the check of its decisions."""
        manifests = self._inspection.apart()
        for id in self.tally.uses:
            review = manifests.entry(id, Review)
            if review and (enrolment := manifests.entry(review.manifest.enrolment_id, Enrolment)):
                yield review, enrolment.manifest
