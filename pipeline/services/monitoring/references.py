"""What monitoring holds each segment against. Finding that reads the model's whole snapshot."""

from weakref import WeakKeyDictionary

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.evidence import evidence_of
from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.pipeline.services.monitoring.routing import Reference, TrainingLoans, divides
from scoretrail.pipeline.services.prediction import Predictor

_DAMAGED = (
    "The model's training records do not match the chain, so these applicants are held against its "
    "whole baseline. A shift may show only that the policy sends it a part of them."
)
_MOST_KEPT = 16
_kept: WeakKeyDictionary[Home, dict[tuple[str, str], dict[int, Reference]]] = WeakKeyDictionary()
"""By approval and model. Like a baseline they hold no row, so a server keeps them."""


class References:
    def __init__(self, home: Home, approval: Approval | None, asked: Predictor) -> None:
        """`asked` is the model that is monitored."""
        self._home, self._approval, self._asked = home, approval, asked

    def of(self, route: Route | None, *, is_needed: bool) -> Reference:
        """If it is not needed, since there is no decision to judge, no record is read."""
        id, approval = route.model_id if route else self._asked.id, self._approval
        predictor = self._asked if id == self._asked.id else Predictor.to_examine(self._home, id)
        predictor = predictor.for_applicants()
        if not (route and approval and is_needed and divides(approval.policy)):
            return Reference(predictor)
        kept = _kept.setdefault(self._home, {})
        if (found := kept.get((approval.id, id))) is None:
            try:
                with evidence_of(self._home, id, approval.id) as evidence:
                    loans = TrainingLoans(Inspection(evidence), id, approval, of_everyone=True)
            except IntegrityFailure:
                return Reference(predictor, (_DAMAGED,))
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            found = {each.place: loans.reference(each) for each in approval.routes_to(id)}
            kept[approval.id, id] = found
        return found[route.place]
