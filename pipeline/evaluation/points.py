"""A scorecard as a table of points, which add up to the score of its PD."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING
from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.automl.configuration import Fit
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation.figures import PointsBin, PointsTable
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.monotone import with_worst
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.stack import Stack

_NO_VALUE = "missing or a code"


def points_table(
    member: Member, calibration: Stack, fit: Fit, features: Sequence[Feature]
) -> PointsTable:
    """`fit` holds the rows that the scorecard was trained on."""
    scorer, scale, (slope,) = member.scorer, Scale(), calibration.weights
    assert isinstance(scorer, Additive)
    table = fit.table.keep(member.features)
    by_name = {feature.name: feature for feature in with_worst(features, table)}
    points, characteristics = -scale.factor * slope, dict[str, list[PointsBin]]()
    for name, term, values in zip(table.names, scorer.terms, table.values.T, strict=True):
        feature, column = by_name[name], fit.training.columns[by_name[name].of[0]]
        found = _bins(term, values, feature.labels(fit.training.columns), column, fit.is_guarded)
        if fit.is_guarded and feature.worst is not None:
            unusual = column.is_unusual(fit.training.readings)
            found = [
                (label, rows & ~unusual, effect)
                for label, rows, effect in found
                if (rows & ~unusual).any()
                or (label not in (_NO_VALUE, "missing") and term.shape == "steps")
            ]
            worst = term.effect(np.array([feature.worst]))[0]
            found.append(("anything else", unusual, worst))
        characteristics[name] = [
            _bin(label, table.bad[rows], 0.0 + points * effect) for label, rows, effect in found
        ]
    return PointsTable(
        shipped=member in fit.model.members,
        base_points=scale.score(calibration.intercept + slope * scorer.intercept),
        characteristics=characteristics,
    )


def _bin(label: str, bad: Ints, points: float) -> PointsBin:
    return PointsBin(
        label=label, rows=len(bad), bad_rate=bad.mean() if len(bad) else None, points=points
    )


def _bins(
    term: Term, values: Floats, labels: tuple[str, ...], column: InputColumn, is_guarded: bool
) -> list[tuple[str, Flags, float]]:
    if term.shape == "levels":
        codes = [np.flatnonzero(term.effects == effect) for effect in np.unique(term.effects)]
        codes.sort(key=lambda each: not np.isin(values, each).any())  # empty bins last
        usual = np.arange(len(labels)) >= FIRST_LEVEL
        usual[:FIRST_LEVEL] = [
            name in column.usual or column.kind != "category" for name in ("missing", "other")
        ]
        usual[MISSING] = "missing" in column.usual
        return [
            (
                ", ".join(labels[c] for c in each if usual[c] or not is_guarded),
                np.isin(values, each),
                term.effects[each[0]],
            )
            for each in codes
        ]
    ranges = pairwise([-np.inf, *term.knots, np.inf])
    found = [
        (
            _range(low, high, column),
            (values >= np.float64(low)) & (values < np.float64(high)),
            effect,
        )
        for (low, high), effect in zip(ranges, term.effects, strict=True)
    ]
    return [*found, (_NO_VALUE if column.special else "missing", np.isnan(values), term.missing)]


def _range(low: float, high: float, column: InputColumn) -> str:
    if column.kind == "band":
        bands = [
            level
            for n, level in enumerate(column.levels)
            if low <= n < high and n not in column.special
        ]
        return (
            ", ".join(bands)
            if len(bands) < 4
            else f"{bands[0]} \N{HORIZONTAL ELLIPSIS} {bands[-1]}"
        )
    if np.isinf(low):
        return "any value" if np.isinf(high) else f"under {high:,.7g}"
    return f"{low:,.7g} or more" if np.isinf(high) else f"{low:,.7g} to under {high:,.7g}"
