"""An audit's replay of decisions through the model and policy that they name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import Reason
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.decisions import Opened
from scoretrail.ledger.verify.inspection import Inspection

if TYPE_CHECKING:
    from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

TOLERANCE = 1e-9
_POINTS_TOLERANCE = 1.1e-4
"""Points are stored to four places, and another processor may round the last the other way."""


class Rescorer:
    def __init__(self) -> None:
        self._scorer: PolicyScorer | None = None

    def __call__(
        self, inspection: Inspection, review: Entry[Review], made: Sequence[Opened]
    ) -> None:
        # Only here does an audit need machine learning.
        from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

        if inspection.failed:
            return  # Nothing that failed its check is opened.
        scorer = self._scorer
        if scorer is None or scorer.review.id != review.id:
            scorer = self._scorer = PolicyScorer.open(
                Inspection(inspection.evidence), review, inspection.evidence.source.artefact
            )
        schema, readable = scorer.predictor.schema, []
        for each in made:
            if schema.spells(each[2].values):
                readable.append(each)
            else:
                message = "The decision's inputs are not values of the model's columns."
                inspection.note("decision-mismatch", each[0], message)
        inputs = [sealed.values for _, _, sealed in readable]
        again = scorer.decide(inputs, [None] * len(inputs)) if inputs else []
        for (id, decision, sealed), pending in zip(readable, again, strict=True):
            inspection.checked["rescored"] += 1
            agrees = {
                "PD": abs(decision.pd - pending.pd) <= TOLERANCE,
                "outcome": decision.decision == pending.decision,
                "reasons": _same_reasons(sealed.reasons, pending.sealed.reasons),
                "flags": sealed.flags == pending.sealed.flags,
            }
            # The score and the grade follow from the PD, which every audit checks.
            if parts := [part for part, agreed in agrees.items() if not agreed]:
                message = (
                    f"For its inputs, the model does not give the decision's {', '.join(parts)}."
                )
                inspection.note("decision-mismatch", id, message)


def _same_reasons(stored: Sequence[Reason], replayed: Sequence[Reason]) -> bool:
    return len(stored) == len(replayed) and all(
        (one.column, one.text, one.value) == (other.column, other.text, other.value)
        and abs(one.points - other.points) <= _POINTS_TOLERANCE
        for one, other in zip(stored, replayed, strict=True)
    )
