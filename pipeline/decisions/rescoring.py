"""An audit's replay of decisions through the model and policy that they name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scoretrail.ledger.audit.decisions import Opened
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.formats.service import Review
from scoretrail.ledger.formats.stored import Entry

if TYPE_CHECKING:
    from scoretrail.pipeline.decisions.underwriter import Underwriter

TOLERANCE = 1e-9


class Rescorer:
    def __init__(self) -> None:
        self._underwriter: Underwriter | None = None

    def __call__(
        self, inspection: Inspection, review: Entry[Review], made: Sequence[Opened]
    ) -> None:
        # Only here does an audit need machine learning.
        from scoretrail.pipeline.decisions.underwriter import Underwriter

        if inspection.failed:
            return  # Nothing that failed its check is opened.
        if self._underwriter is None or self._underwriter.review.id != review.id:
            self._underwriter = Underwriter.open(Inspection(inspection.evidence), review)
        again = self._underwriter.judge([s.values for _, _, s in made], [s.uid for _, _, s in made])
        for (id, decision, sealed), judgement in zip(made, again, strict=True):
            inspection.checked["rescored"] += 1
            stored = (
                decision.decision,
                decision.grade,
                [(r.column, r.text) for r in sealed.reasons],
                sealed.flags,
            )
            reasons = [(r.column, r.text) for r in judgement.sealed.reasons]
            replayed = judgement.decision, judgement.grade, reasons, judgement.sealed.flags
            close = (
                abs(decision.pd - judgement.pd) <= TOLERANCE
                and abs(decision.score - judgement.score) < 0.011
            )
            if stored != replayed or not close:
                inspection.note(
                    "decision-mismatch",
                    id,
                    "The approved model and policy give another result for these inputs.",
                    f"{judgement.decision}, PD {judgement.pd}, score {judgement.score}",
                    f"{decision.decision}, PD {decision.pd}, score {decision.score}",
                )
