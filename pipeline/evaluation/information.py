"""Weights of evidence and information values. A positive weight marks a bin that is safer."""

import numpy as np

from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.evaluation.figures import InformationValue
from scoretrail.pipeline.features.table import decile_bins

SMALLEST_BIN = 0.01  # Smaller ones are pooled, because each would add its noise to the value.


def evidence(
    bins: Ints, count: int, bad: Ints, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each bin's ln(share of goods / share of bads), and its part of the information value.

    A bin that lacks goods or bads counts half a row of them, and an empty one weighs nothing.
    """
    shares = []
    for rows in (bad == 0, bad == 1):
        totals = np.bincount(bins[rows], None if weights is None else weights[rows], count)
        shares.append(np.where(totals > 0, totals / totals.sum(), 0.5 / rows.sum()))
    goods, bads = shares
    woe = np.where(np.bincount(bins, minlength=count) > 0, np.log(goods / bads), 0)
    return woe, (goods - bads) * woe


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
    _, parts = evidence(bins, bins.max() + 1, training.bad, weights)
    return InformationValue(
        column=name, value=parts.sum(), bins=np.count_nonzero(np.bincount(bins))
    )
