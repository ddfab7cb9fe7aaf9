"""A validation by segment: each model on the later loans that a policy routes to it.

Validating and auditing both call it, and it reads only what an inspection has verified.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import provenance_of
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.monitoring.figures import title_of
from scoretrail.pipeline.services.monitoring.routing import (
    Reference,
    TrainingLoans,
    divides,
    routed,
)
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.back_test import result_of
from scoretrail.pipeline.services.validation.challengers import Rival, in_population
from scoretrail.pipeline.services.validation.figures import (
    BackTest,
    Division,
    SegmentValidation,
    UsedApproval,
    ValidationResult,
)
from scoretrail.pipeline.services.validation.not_booked import NotBooked

_APART = "Its model {id:.12} {differs}, so this snapshot cannot judge it. Validate that model."


class SegmentLoans(NamedTuple):
    route: Route
    model: Predictor
    policy: Policy | None
    rivals: Sequence[Rival]
    later: LaterRecords
    not_booked: NotBooked | None
    trained_on: int
    knocked_out: int
    why_not: str | None


def dividing(own: Approval | None, live: Approval | None) -> Approval | None:
    """The approval by which a model's validation goes, unless it takes all the loans as one."""
    if own and divides(own.policy):
        return own
    return live if live and live.policy.segments else None


class Divider:
    def __init__(
        self,
        inspection: Inspection,
        snapshot: VerifiedSnapshot,
        model: Predictor,
        own: Approval | None,
        live: Approval | None,
        others: Sequence[Rival] = (),
    ) -> None:
        """`own` is the approval under which the model decides. `live` is another, if any.

        The `others` challenge it besides the live model.
        """
        if (approval := dividing(own, live)) is None:
            raise ValueError("neither policy divides the loans")
        self._inspection, self._read = inspection, inspection.evidence.source.artefact
        self._snapshot, self._model, self._approval = snapshot, model, approval
        self._own, self._live, self._others = own, live, others
        self._policy = own.policy_of(model.id) if own else None
        self._routed = routed(inspection.apart(), snapshot, approval)
        self._unbooked = routed(inspection.apart(), snapshot, approval, snapshot.applications)
        self._training: dict[tuple[str, bool], TrainingLoans] = {}

    def result(self, cutoff: float | None = None) -> ValidationResult:
        """Raises BadInput if none of the model's own segments has enough outcomes.

        `cutoff` may be stated for a model that has no policy.
        """
        segments = [self._validated(each) for each in self.segments()]
        headline, top = self._headline(segments, cutoff)
        division = Division(
            own=_used(self._own),
            live=_used(self._live),
            segments=segments,
            headline=headline,
            elsewhere=len(self._snapshot.records) - top.rows - top.left_out,
        )
        return ValidationResult(**dict(top), division=division)

    def segments(self) -> Iterator[SegmentLoans]:
        """A segment's model has only its own. The approved model, or a challenger, has them all."""
        approval, id = self._approval, self._model.id
        is_segments_own = approval is self._own and approval.model_id != id
        for route in approval.routes_to(id) if is_segments_own else approval.scoring_routes:
            yield self._loans(route)

    def _headline(
        self, segments: Sequence[SegmentValidation], cutoff: float | None
    ) -> tuple[int | None, BackTest]:
        if self._approval is not self._own:
            later = LaterRecords.among(self._snapshot, self._inspection.apart(), [self._model])
            not_booked = NotBooked.beside(later, self._inspection.apart(), self._model)
            whole = result_of(later, self._model, self._policy, self._others, not_booked, cutoff)
            return None, _bare(whole)
        own = {n: each for n, each in enumerate(segments) if each.model_id == self._model.id}
        if tested := [(n, each.result) for n, each in own.items() if each.result]:
            return max(tested, key=lambda pair: pair[1].rows)
        reasons = (f"{title_of(each.name)}: {each.why_not}" for each in own.values())
        raise BadInput(
            " ".join(reasons) if self._approval.policy.segments else own[0].why_not or ""
        )

    def _loans(self, route: Route) -> SegmentLoans:
        model, scoring, snapshot = self._model, self._open(route.model_id), self._snapshot
        policy: Policy | None = route.policy
        tested, why_not = scoring, None
        if self._approval is not self._own:
            tested, policy, rivals = model, self._policy, self._as_live(scoring, route.policy)
        else:
            why_not, rivals = self._why_apart(scoring), list(self._others)
            if scoring is model and (live := self._live) and not live.policy.segments:
                rivals = [*self._as_live(self._open(live.model_id), live.policy), *rivals]
        chosen = self._routed.scored_in(route) & in_population(snapshot, scoring)
        unseen = LaterRecords.among(snapshot, self._inspection.apart(), [tested])
        later = unseen.only(chosen[unseen.places])
        knocked_out = self._routed.knocked_out & (self._routed.places == route.place)
        return SegmentLoans(
            route,
            tested,
            policy,
            [each for each in rivals if each.predictor.id != tested.id],
            later,
            NotBooked.beside(
                unseen, self._inspection.apart(), tested, self._unbooked.scored_in(route)
            ),
            int(chosen.sum()) - len(later.bad),
            int(knocked_out[unseen.places].sum()),
            why_not,
        )

    def _why_apart(self, scoring: Predictor) -> str | None:
        if scoring.horizon != self._model.horizon:
            return _APART.format(id=scoring.id, differs="predicts another kind of default")
        if not {*self._model.population} <= {*scoring.population}:
            return _APART.format(id=scoring.id, differs="is for other loans")
        return None

    def _as_live(self, rival: Predictor, policy: Policy) -> list[Rival]:
        if rival.horizon != self._model.horizon:  # They predict different things.
            return []
        return [Rival.of(self._inspection.apart(), self._snapshot, "live", rival, policy)]

    def _validated(self, loans: SegmentLoans) -> SegmentValidation:
        route, result, why_not = loans.route, None, loans.why_not
        if why_not is None:
            try:
                result = self._tested(loans)
            except BadInput as refusal:
                why_not = str(refusal)
        return SegmentValidation(
            name=route.segment.name if route.segment else None,
            model_id=route.model_id,
            cutoff=route.policy.cutoff,
            knocked_out=loans.knocked_out,
            result=result,
            why_not=why_not,
        )

    def _tested(self, loans: SegmentLoans) -> BackTest:
        own = self._reference(loans.model, loans.route, of_everyone=loans.not_booked is not None)
        rivals = [
            each._replace(predictor=self._reference(each.predictor, loans.route).predictor)
            if each.role == "live"
            else each
            for each in loans.rivals
        ]
        result = result_of(loans.later, own.predictor, loans.policy, rivals, loans.not_booked)
        cautions = (*own.cautions, *result.cautions)
        return _bare(result).model_copy(update={"left_out": loans.trained_on, "cautions": cautions})

    def _open(self, model_id: str) -> Predictor:
        if model_id == self._model.id:
            return self._model
        return Predictor.of(provenance_of(self._inspection.apart(), model_id), self._read)

    def _reference(self, model: Predictor, route: Route, *, of_everyone: bool = False) -> Reference:
        if (key := (model.id, of_everyone)) not in self._training:
            self._training[key] = TrainingLoans(
                self._inspection.apart(), model.id, self._approval, of_everyone=of_everyone
            )
        return self._training[key].reference(route)


def _bare(result: ValidationResult) -> BackTest:
    return BackTest(**{name: getattr(result, name) for name in BackTest.model_fields})


def _used(approval: Approval | None) -> UsedApproval | None:
    return UsedApproval(review_id=approval.id, retired=approval.retired) if approval else None
