"""An audit's replay of decisions through the model and policy that they name.

One decision is replayed by the reference scorer, which starts at once. Many take the fast path.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from scoretrail.ledger.formats.approvals import Policy, Review
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.decisions import Opened
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import provenance_of
from scoretrail.ledger.verify.replay import Replayed, Replayer

if TYPE_CHECKING:
    from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer


class Rescorer:
    def __init__(self) -> None:
        self._scorers: _Scorers | None = None

    def __call__(
        self, inspection: Inspection, review: Entry[Review], made: Sequence[Opened]
    ) -> None:
        if inspection.failed or review.manifest.policy is None:
            return  # Nothing that failed its check is opened.
        scorers = self._scorers
        if scorers is None or scorers.review.id != review.id:
            scorers = self._scorers = _Scorers(inspection, review, review.manifest.policy)
        readable = []
        for each in made:
            if scorers.schema.spells(each[2].values):
                readable.append(each)
            else:
                message = "The decision's inputs are not values of the model's columns."
                inspection.note("decision-mismatch", each[0], message)
        is_many = inspection.checked["rescored"] + len(readable) > 1
        again = scorers.decide(readable) if is_many and readable else [None] * len(readable)
        for (id, decision, sealed), fast in zip(readable, again, strict=True):
            parts = fast.departures(decision, sealed) if fast else []
            # Only the replayer allows for near-ties, so no audit fails on the fast path alone.
            if fast is None or (parts and not inspection.failed):
                parts = scorers.replayer.departures(decision, sealed)
            inspection.checked["rescored"] += 1
            if parts:
                message = (
                    f"For its inputs, the model does not give the decision's {', '.join(parts)}."
                )
                inspection.note("decision-mismatch", id, message)


class _Scorers:
    """The two scorers of one approval."""

    def __init__(self, inspection: Inspection, review: Entry[Review], policy: Policy) -> None:
        self._manifests = Inspection(inspection.evidence)
        self._read = inspection.evidence.source.artefact
        provenance = provenance_of(self._manifests, review.manifest.model_id)
        self.review, self.schema = review, provenance.schema
        self.replayer = Replayer(policy, provenance, self._read)

    @cached_property
    def _fast(self) -> "PolicyScorer":
        # Only here does an audit need machine learning.
        from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

        return PolicyScorer.open(self._manifests, self.review, self._read)

    def decide(self, made: Sequence[Opened]) -> Sequence[Replayed | None]:
        """None where the fast path cannot use the model's files, which the replayer then judges."""
        try:
            again = self._fast.decide([sealed.values for _, _, sealed in made], [None] * len(made))
        except (ArithmeticError, LookupError, ValueError):
            return [None] * len(made)
        return [Replayed(e.pd, e.decision, e.sealed.reasons, e.sealed.flags) for e in again]
