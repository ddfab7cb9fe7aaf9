"""A model's figures on later loans, and those of its challengers beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.policies import Policy
from scoretrail.pipeline.core.statistics import delong_p, mean, rarer_count
from scoretrail.pipeline.evaluation import disparity, fairness, performance, segments
from scoretrail.pipeline.evaluation.applicants import Applicants
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, USUAL_APPROVAL_RATE
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.loans.protected import ProtectedColumns
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.figures import Performance
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.calibration import calibration_of
from scoretrail.pipeline.services.validation.challengers import Rival
from scoretrail.pipeline.services.validation.figures import (
    CutoffBasis,
    Details,
    ModelValidation,
    ValidationResult,
)
from scoretrail.pipeline.services.validation.not_booked import NotBooked
from scoretrail.pipeline.services.validation.quality import quality_of

_FEWEST_COUNTED = 20
_BOOKED_ONLY = (
    "Few of these loans have a PD from {limit:.1%} on, so a cut-off chose them. That alone shifts "
    "their inputs and evens out the groups' approval rates. To describe everyone who applied, "
    "decide here or import the applications that were not booked."
)


def result_of(
    later: LaterRecords,
    model: Predictor,
    policy: Policy | None,
    rivals: Sequence[Rival] = (),
    not_booked: NotBooked | None = None,
    cutoff: float | None = None,
) -> ValidationResult:
    """The model is tested on all of `later`, and each rival on the part that it has not seen.

    `cutoff` may be stated for a model that has no policy.
    """
    own, live_rate = _Scored(later, model, policy, not_booked, cutoff), None
    challengers, live, live_p, selected_at = [], None, None, own.below
    for rival in rivals:
        shared = rival.unseen[later.places]
        other = _Scored(later.only(shared), rival.predictor, rival.policy)
        challengers.append(rival.beside(other.later, own.pds[shared], other.pds))
        if rival.role == "live" and rival.policy:
            live_rate = other.share_under(float(rival.policy.cutoff))
        if rival.role == "live" and rarer_count(other.later.bad) >= assessment.FEWEST_OF_EACH:
            live, selected_at = other.validation(other.below), selected_at or other.below
            live_p = delong_p(other.later.bad, own.pds[shared], other.pds, other.later.weights)
    own.take_rate(live_rate)
    tested = own.validation(selected_at)
    tested = tested.model_copy(update={"details": own.details(selected_at)})
    return ValidationResult(
        rows=len(later.bad),
        left_out=len(later.snapshot.records) - len(later.bad),
        model=tested,
        live=live,
        delong_p=live_p,
        challengers=challengers,
        cautions=(
            *general_cautions(tested),
            *own.applicants.cautions(),
            *fairness.ratio_cautions(tested.approval_ratios),
        ),
    )


def general_cautions(tested: ModelValidation) -> Iterator[str]:
    """Those that tell of no protected group."""
    yield from assessment.cautions(tested.performance)
    if tested.details and tested.details.is_selected:
        yield _BOOKED_ONLY.format(limit=tested.details.selected_at)


class _Scored:
    """Later loans with one model's PDs. What needs no outcome also counts those `not_booked`."""

    def __init__(
        self,
        later: LaterRecords,
        predictor: Predictor,
        policy: Policy | None,
        not_booked: NotBooked | None = None,
        cutoff: float | None = None,
    ) -> None:
        self._limits = [cutoff] if cutoff else assessment.limits_of(policy)
        self._basis: CutoffBasis = "policy" if policy else "stated" if cutoff else "assumed"
        self._rate = USUAL_APPROVAL_RATE
        self.later, self._policy, self._first = later, policy, predictor.evaluation()
        self._predictor = predictor.for_applicants() if not_booked else predictor
        snapshot, origination = later.snapshot, later.snapshot.schema.origination
        records = [snapshot.records[place] for place in later.places]
        protected = ProtectedColumns(snapshot.schema).of_records(records)
        named = dict.fromkeys(s.column for s in self._first.segments if s.column not in protected)
        table = predictor.inputs_in(snapshot, [*named, origination]).iloc[later.places]
        self._readings = predictor.model.read(table)
        self.pds = predictor.model.pd(self._readings)
        self._loans = HeldOutRows(
            places=later.places,
            bad=later.bad,
            pds=self.pds,
            folds=np.zeros(len(later.bad), np.int64),
            thresholds=(predictor.model.threshold,),
            weights=later.weights,
            dates=table[origination] if origination else None,
            segments=table[[name for name in named if name in table]],
            protected=protected,
            applications=not_booked.scored if not_booked else None,
        )
        self.applicants = Applicants.of(self._loans)
        if not_booked:
            others = not_booked.readings
            self._readings = {n: np.append(own, others[n]) for n, own in self._readings.items()}
        self.below = self._cut_at() if len(self.pds) else None

    def share_under(self, limit: float) -> float:
        """Of the applicants in the first test."""
        first = self._first.cutoffs
        limits, shares = [0, *(c.pd for c in first)], [0, *(c.approval_rate for c in first)]
        return float(np.interp(limit, limits, shares))

    def take_rate(self, live_rate: float | None) -> None:
        """With no cut-off of its own, it approves as many as the live model does."""
        if live_rate and not self._limits:
            self._rate, self._basis = live_rate, "live"

    def _cut_at(self) -> float | None:
        bad, pds, weights = self.later.bad, self.pds, self.later.weights
        limit = assessment.cut_at(
            self._limits, booked=lambda limit: mean(pds < limit, weights), applied=self.share_under
        )
        if limit and rarer_count(bad[pds < limit]) >= assessment.FEWEST_OF_EACH:
            return limit
        return None

    def _cutoff(self) -> float:
        if self._limits:
            return self._limits[-1]
        everyone = self.applicants
        return fairness.cutoff_approving(self._rate, everyone.pds, everyone.weights)

    def validation(self, selected_at: float | None) -> ModelValidation:
        """A cut-off that chose the loans at `selected_at` is not blamed on the model."""
        result, drift = self._performance(), assessment.Drift(self._predictor)
        everyone, cutoff = self.applicants, self._cutoff()
        drift.add(self._readings, everyone.weights)
        score, features = drift.score(everyone.pds, everyone.weights), drift.features()
        stabilities, judged = [score, *features], result
        if selected_at and everyone.never_booked is None:
            stabilities = []
        if selected_at and not self.below:
            judged = result.model_copy(update={"auc_p": 1})
        ratios = everyone.ratios_at([cutoff]) if self._limits else everyone.ratios_over_range()
        return ModelValidation(
            model_id=self._predictor.id,
            performance=result,
            score=score,
            features=features,
            alerts=assessment.alerts(stabilities, judged),
            policy_cutoff=cutoff if self._policy else None,
            approval_ratios=[each for each in ratios if each.groups],
        )

    def _performance(self) -> Performance:
        later, pds, policy = self.later, self.pds, self._policy
        bad, weights = later.bad, later.weights
        declined = pds >= (float(policy.cutoff) if policy else self._predictor.model.threshold)
        result = assessment.performance_of(
            self._predictor, policy, bad, pds, declined, pd.DataFrame(), self.below, weights
        )
        if result is None:
            raise BadInput(self._too_few())
        grades = tuple(each for each in result.grades if each.rows >= MIN_SHOWN)
        groups = tuple(self.applicants.groups_at(self._cutoff()))
        return result.model_copy(update={"grades": grades, "groups": groups})

    def _too_few(self) -> str:
        """A few loans' defaults are not counted, since conditions can single out a borrower."""
        later, bad, outcomes, too_high = self.later, self.later.bad, "", ""
        if len(bad) >= _FEWEST_COUNTED:
            outcomes = f", {bad.sum():,} of them bad"
            too_high = assessment.overstatement(bad, self.pds, weights=later.weights) or ""
        count = f"under {MIN_SHOWN}" if 0 < len(bad) < MIN_SHOWN else f"{len(bad):,}"
        return (
            f"There are {count} records with an outcome{outcomes}, besides those that were trained "
            f"on.{later.others()} {assessment.cautions(None)[0]} Import later ones. {too_high}"
        ).rstrip()

    def details(self, selected_at: float | None) -> Details:
        predictor, loans, everyone = self._predictor, self._loans, self.applicants
        groups = disparity.groups_of_applicants(everyone)
        return Details(
            first=predictor.metrics,
            first_roc=self._first.roc,
            roc=performance.roc(loans.bad, loans.pds, loans.weights),
            calibration=calibration_of(loans.bad, loans.pds, loans.weights, self.below),
            vintages=segments.by_vintage(loans),
            segments=segments.by_segment(loans),
            assumption=self._first.inference.assumption if self._first.inference else None,
            groups=segments.by_segment(replace(loans, segments=loans.protected)),
            cutoff=self._cutoff(),
            cutoff_basis=self._basis,
            selected_at=selected_at,
            applicants=len(everyone.pds),
            not_booked=len(everyone.pds) - len(loans.pds),
            quality=quality_of(predictor, self._readings, everyone.weights),
            fair_lending=disparity.fair_lending(
                predictor.model,
                self._readings,
                everyone.pds,
                groups,
                self._cutoff(),
                everyone.weights,
            ),
        )
