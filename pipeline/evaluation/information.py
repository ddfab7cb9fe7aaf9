"""Weights of evidence and information values. A positive weight marks a bin that is safer."""

import numpy as np

from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.bin_statistics import decile_bins, weights_of_evidence
from scoretrail.pipeline.evaluation.figures import InformationValue

SMALLEST_BIN = 0.01  # Smaller ones are pooled, because each would add its noise to the value.


def information_value(
    training: TrainingRows, name: str, weights: Floats | None
) -> InformationValue:
    """Over a column's categories, bands or deciles. A blank and each special code are bins too."""
    column, values = training.columns[name], training.readings[name]
    if column.kind in ("category", "band"):
        bins = np.nan_to_num(values + 2).astype(int)
    else:
        bins = decile_bins(column.quantities(training.readings))
        for place, code in enumerate(column.special, bins.max() + 1):
            bins[values == code] = place
    bins = np.where(np.bincount(bins)[bins] < SMALLEST_BIN * len(bins), 0, bins + 1)
    _, parts = weights_of_evidence(
        bins, training.bad, bins.max() + 1, weights, smoothing="lacking outcome"
    )
    return InformationValue(
        column=name, value=parts.sum(), bins=np.count_nonzero(np.bincount(bins))
    )
