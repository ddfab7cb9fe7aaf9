"""A model's results with reject inference and without it. No inferred outcome is tested."""

import numpy as np

from scoretrail.pipeline.automl.configuration import Fit
from scoretrail.pipeline.automl.plan import Plan, assumption_of
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.statistics import mean
from scoretrail.pipeline.evaluation.figures import Inference, InferenceSide
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.scoring.model import ScoringModel

WITHOUT = "Without reject inference"
"""The challenger that is the same configuration, fitted to booked loans alone."""


def inference_of(
    plan: Plan, shipped: Fit, tested: HeldOutRows, weights: Floats | None
) -> Inference | None:
    """`weights` are those of all the loans."""
    declined, assumption = shipped.declined, assumption_of(plan.settings)
    if declined is None or assumption is None:
        return None
    own = np.ones(len(shipped.training.bad)) if weights is None else weights
    everyone = np.append(own, declined.weights)
    only_declined = np.append(np.zeros(len(own)), declined.weights)

    def side(model: ScoringModel, of_tested: Floats) -> InferenceSide:
        pds = model.pd(declined.readings)
        of_everyone = np.append(model.pd(shipped.training.readings), pds)
        # Of those who share the PD at the cut-off, a part is approved.
        levels = np.unique(of_everyone, return_inverse=True)[1]
        of_all, of_declined = (
            np.append(0, np.bincount(levels, each).cumsum()) for each in (everyone, only_declined)
        )
        return InferenceSide(
            auc=statistics.auc(tested.bad, of_tested, tested.weights),
            brier=statistics.brier(tested.bad, of_tested, tested.weights),
            mean_pd=mean(of_tested, tested.weights),
            declined_pd=mean(pds, declined.weights),
            declined_approved=np.interp(own.sum(), of_all, of_declined) / of_declined[-1],
        )

    settings, plain = Settings.model_validate(plan.settings), tested.challengers[WITHOUT]
    return Inference(
        assumption=assumption,
        labels=settings.declined,
        odds=settings.reject_odds,
        rows=len(declined.weights),
        share=declined.weights.sum() / everyone.sum(),
        assumed_bad_rate=mean(declined.assumed, declined.weights),
        without=side(declined.without, plain),
        with_inference=side(shipped.model, tested.pds),
        auc_p=statistics.delong_p(tested.bad, tested.pds, plain, tested.weights),
    )
