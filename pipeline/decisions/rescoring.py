"""An audit's replay of decisions through the model and policy that they name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scoretrail.ledger.audit.decisions import Opened
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.formats.decisions import Reason
from scoretrail.ledger.formats.service import Review
from scoretrail.ledger.formats.stored import Entry

if TYPE_CHECKING:
    from scoretrail.pipeline.decisions.underwriter import Underwriter

TOLERANCE = 1e-9
_POINTS_TOLERANCE = 1.1e-4
"""Points are stored to four places, and another processor may round the last the other way."""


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
        underwriter = self._underwriter
        if underwriter is None or underwriter.review.id != review.id:
            underwriter = self._underwriter = Underwriter.open(
                Inspection(inspection.evidence), review, inspection.evidence.source.artefact
            )
        schema, readable = underwriter.predictor.schema, []
        for each in made:
            if schema.spells(each[2].values):
                readable.append(each)
            else:
                message = "The decision's inputs are not values of the model's columns."
                inspection.note("decision-mismatch", each[0], message)
        inputs = [sealed.values for _, _, sealed in readable]
        again = underwriter.judge(inputs, [None] * len(inputs)) if inputs else []
        for (id, decision, sealed), judgement in zip(readable, again, strict=True):
            inspection.checked["rescored"] += 1
            agrees = {
                "PD": abs(decision.pd - judgement.pd) <= TOLERANCE,
                "outcome": decision.decision == judgement.decision,
                "reasons": _same_reasons(sealed.reasons, judgement.sealed.reasons),
                "flags": sealed.flags == judgement.sealed.flags,
            }
            # The score and the grade follow from the PD, which every audit checks.
            if parts := [part for part, agreed in agrees.items() if not agreed]:
                message = (
                    f"For its inputs, the model does not give the decision's {', '.join(parts)}."
                )
                inspection.note("decision-mismatch", id, message)


def _same_reasons(stored: Sequence[Reason], replayed: Sequence[Reason]) -> bool:
    return len(stored) == len(replayed) and all(
        (one.column, one.text) == (other.column, other.text)
        and abs(one.points - other.points) <= _POINTS_TOLERANCE
        for one, other in zip(stored, replayed, strict=True)
    )
