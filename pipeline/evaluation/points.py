"""A scorecard as a table of points, which add up to the score of its PD."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.automl.configuration import Fit
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation.figures import PointsBin, PointsTable
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.stack import Stack


def points_table(
    member: Member, calibration: Stack, fit: Fit, features: Sequence[Feature]
) -> PointsTable:
    """`fit` holds the rows that the scorecard was trained on."""
    scorer, scale, (slope,) = member.scorer, Scale(), calibration.weights
    assert isinstance(scorer, Additive)
    table = fit.table.keep(member.features)
    labels = {feature.name: feature.labels(fit.training.columns) for feature in features}
    return PointsTable(
        shipped=member in fit.model.members,
        base_points=scale.score(calibration.intercept + slope * scorer.intercept),
        characteristics={
            name: [
                _bin(label, table.bad[rows], 0.0 - scale.factor * slope * effect)
                for label, rows, effect in _bins(term, values, labels[name])
            ]
            for name, term, values in zip(table.names, scorer.terms, table.values.T, strict=True)
        },
    )


def _bin(label: str, bad: Ints, points: float) -> PointsBin:
    return PointsBin(
        label=label, rows=len(bad), bad_rate=bad.mean() if len(bad) else None, points=points
    )


def _bins(term: Term, values: Floats, labels: tuple[str, ...]) -> list[tuple[str, Flags, float]]:
    if term.shape == "levels":
        codes = [np.flatnonzero(term.effects == effect) for effect in np.unique(term.effects)]
        codes.sort(key=lambda each: not np.isin(values, each).any())  # empty bins last
        return [
            (", ".join(labels[c] for c in each), np.isin(values, each), term.effects[each[0]])
            for each in codes
        ]
    ranges = pairwise([-np.inf, *term.knots, np.inf])
    found = [
        (_range(low, high), (values >= np.float64(low)) & (values < np.float64(high)), effect)
        for (low, high), effect in zip(ranges, term.effects, strict=True)
    ]
    return [*found, ("missing", np.isnan(values), term.missing)]


def _range(low: float, high: float) -> str:
    if np.isinf(low):
        return "any value" if np.isinf(high) else f"under {high:,.7g}"
    return f"{low:,.7g} or more" if np.isinf(high) else f"{low:,.7g} to under {high:,.7g}"
