"""A model's figures on later loans, and those of its challengers beside it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.policies import Policy
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import among, delong_p, mean, rarer_count
from scoretrail.pipeline.evaluation import disparity, fairness, performance, segments
from scoretrail.pipeline.evaluation.figures import ApprovalRatios, Segment
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.loans.protected import ProtectedColumns
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.figures import Performance
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.calibration import calibration_of
from scoretrail.pipeline.services.validation.challengers import Rival
from scoretrail.pipeline.services.validation.figures import (
    Details,
    ModelValidation,
    ValidationResult,
)
from scoretrail.pipeline.services.validation.quality import quality_of

_BOOKED_ONLY = (
    "Few of these loans have a PD from {limit:.1%} on, so the cut-off chose them. That alone shifts "
    "their inputs and evens out the groups' approval rates. To describe everyone who applied, "
    "decide here or import the applications that were not booked."
)


def result_of(
    later: LaterRecords, model: Predictor, policy: Policy | None, rivals: Sequence[Rival] = ()
) -> ValidationResult:
    """The model is tested on all of `later`, and each rival on the part that it has not seen."""
    own = _Scored(later, model, policy)
    challengers, live, live_p, selected_at = [], None, None, own.below
    for rival in rivals:
        shared = rival.unseen[later.places]
        other = _Scored(later.only(shared), rival.predictor, rival.policy)
        challengers.append(rival.beside(other.later, own.pds[shared], other.pds))
        if rival.role == "live" and rarer_count(other.later.bad) >= assessment.FEWEST_OF_EACH:
            live, selected_at = other.validation(other.below), selected_at or other.below
            live_p = delong_p(other.later.bad, own.pds[shared], other.pds, other.later.weights)
    tested = own.validation(selected_at)
    tested = tested.model_copy(update={"details": own.details(selected_at)})
    return ValidationResult(
        rows=len(later.bad),
        left_out=len(later.snapshot.records) - len(later.bad),
        model=tested,
        live=live,
        delong_p=live_p,
        challengers=challengers,
        cautions=(*general_cautions(tested), *fairness.ratio_cautions(tested.approval_ratios)),
    )


def general_cautions(tested: ModelValidation) -> Iterator[str]:
    """Those that tell of no protected group."""
    yield from assessment.cautions(tested.performance)
    if tested.details and tested.details.is_selected:
        yield _BOOKED_ONLY.format(limit=tested.details.selected_at)


class _Scored:
    """Later loans, with one model's PDs."""

    def __init__(self, later: LaterRecords, predictor: Predictor, policy: Policy | None) -> None:
        self.later, self._predictor, self._policy = later, predictor, policy
        self._first = predictor.evaluation()
        snapshot, columns = later.snapshot, ProtectedColumns(later.snapshot.schema)
        self._protected = columns.of_records([snapshot.records[n] for n in later.places])
        named = dict.fromkeys(each.column for each in self._first.segments)
        self._segments = [name for name in named if name not in self._protected]
        also = [*self._segments, snapshot.schema.origination]
        self._table = predictor.inputs_in(snapshot, also).iloc[later.places]
        self._readings = predictor.model.read(self._table)
        self.pds = predictor.model.pd(self._readings)
        self.below = self._cut_at() if len(self.pds) else None

    def _cut_at(self) -> float | None:
        """The first test says how many loans each limit would have above it."""
        bad, pds, weights = self.later.bad, self.pds, self.later.weights
        first = [(0.0, 0.0), *((each.pd, each.approval_rate) for each in self._first.cutoffs)]
        limit = assessment.cut_at(
            self._policy,
            booked=lambda pd: mean(pds < pd, weights),
            applied=lambda pd: float(np.interp(pd, *zip(*first, strict=True))),
        )
        return limit if limit and rarer_count(bad[pds < limit]) >= assessment.FEWEST_OF_EACH else None

    def _cutoff(self) -> float:
        if self._policy:
            return float(self._policy.cutoff)
        return fairness.cutoff_approving(fairness.USUAL_APPROVAL_RATE, self.pds, self.later.weights)

    def validation(self, selected_at: float | None) -> ModelValidation:
        """A cut-off that chose the loans at `selected_at` is not blamed on the model."""
        result, drift = self._performance(), assessment.Drift(self._predictor)
        drift.add(self._readings)
        score, features = drift.score(self.pds), drift.features()
        judged = result.model_copy(update={"auc_p": 1}) if selected_at and not self.below else result
        return ModelValidation(
            model_id=self._predictor.id,
            performance=result,
            score=score,
            features=features,
            alerts=assessment.alerts([] if selected_at else [score, *features], judged),
            policy_cutoff=self._cutoff() if self._policy else None,
            approval_ratios=self._ratios(),
        )

    def _performance(self) -> Performance:
        later, pds, policy, protected = self.later, self.pds, self._policy, self._protected
        bad, weights = later.bad, later.weights
        declined = pds >= (float(policy.cutoff) if policy else self._predictor.model.threshold)
        result = assessment.performance_of(
            self._predictor, policy, bad, pds, declined, protected, self.below, weights
        )
        if result is None:
            too_high = assessment.overstatement(bad, pds, weights=weights)
            raise BadInput(
                f"There are {len(bad):,} records with an outcome, {bad.sum():,} of them bad, besides "
                f"those that were trained on.{later.others()} {assessment.cautions(None)[0]} Import "
                f"later ones. {too_high or ''}".rstrip()
            )
        grades = tuple(each for each in result.grades if each.rows >= fairness.MIN_SHOWN)
        result = result.model_copy(update={"grades": grades})
        if policy:
            return result
        groups = fairness.by_group(protected, bad, pds, pds >= self._cutoff(), weights)
        return result.model_copy(update={"groups": tuple(groups)})

    def _ratios(self) -> list[ApprovalRatios]:
        given = self._protected, self.pds, self.later.weights
        if self._policy is None:
            return fairness.ratios_over_range(*given)
        return [each for each in fairness.ratios_at([self._cutoff()], *given) if each.groups]

    def details(self, selected_at: float | None) -> Details:
        predictor, pds, bad, weights = self._predictor, self.pds, self.later.bad, self.later.weights
        vintages, by_value = self._by_segment()
        return Details(
            first=predictor.metrics,
            first_roc=self._first.roc,
            roc=performance.roc(bad, pds, weights),
            calibration=calibration_of(bad, pds, weights, self.below),
            vintages=vintages,
            segments=by_value,
            selected_at=selected_at,
            applicants=len(pds),
            quality=quality_of(predictor, self._readings, weights),
            fair_lending=disparity.fair_lending(
                predictor.model, self._readings, pds, self._protected, self._cutoff(), weights
            ),
        )

    def _by_segment(self) -> tuple[list[Segment], list[Segment]]:
        """By vintage, and by the columns that divide the model's own report."""
        later, origination = self.later, self.later.snapshot.schema.origination
        rows = HeldOutRows(
            places=later.places,
            bad=later.bad,
            pds=self.pds,
            folds=np.zeros(len(later.bad), np.int64),
            thresholds=(self._predictor.model.threshold,),
            weights=later.weights,
            dates=self._table[origination] if origination else None,
            segments=self._table[[name for name in self._segments if name in self._table]],
        )
        return segments.by_vintage(rows), segments.by_segment(rows)
