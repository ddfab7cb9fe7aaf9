"""How often each of a model's inputs is blank, unseen or out of range, now and at training."""

import numpy as np

from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import mean
from scoretrail.pipeline.evaluation.baseline import relative
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.figures import InputQuality


def quality_of(
    predictor: Predictor, readings: Readings, weights: Floats | None = None
) -> list[InputQuality]:
    """The input that has changed most comes first."""
    baseline, found = predictor.baseline, []
    for name, values in relative(predictor.model, baseline.origin, readings).items():
        bins = baseline.columns[name]
        shares, unseen, outside = bins.shares_of(values, weights), (0.0, 0.0), 0.0
        if bins.low is None or bins.high is None:
            unseen = bins.shares[OTHER], shares[OTHER]
        elif predictor.model.columns[name].kind == "band":
            unseen = 0, mean(values < 0, weights)
        else:
            is_outside = (values < bins.low) | (values > bins.high)
            outside = mean(is_outside & ~np.isin(values, bins.special), weights)
        found.append(
            InputQuality(
                name=name,
                blank_at_training=bins.shares[MISSING],
                blank=shares[MISSING],
                unseen_at_training=unseen[0],
                unseen=unseen[1],
                out_of_range=outside,
            )
        )
    return sorted(found, key=lambda each: -round(each.change, 9))
