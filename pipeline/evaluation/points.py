"""A scorecard as a table of points, which add up to the score of its PD."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.automl.configuration import Fit
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import weights_of_evidence
from scoretrail.pipeline.evaluation.bins import Variable, bins_of
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.evaluation.figures import Characteristic, PointsBin, PointsTable
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.stack import Stack


def points_table(
    member: Member,
    calibration: Stack,
    fit: Fit,
    features: Sequence[Feature],
    weights: Floats | None = None,
) -> PointsTable:
    """`fit` holds the scorecard's training rows, and `features` are those that it scores."""
    scorer, scale, (slope,) = member.scorer, Scale(), calibration.weights
    assert isinstance(scorer, Additive)
    table, columns = fit.table.keep(member.features), fit.training.columns
    by_name = {feature.name: feature for feature in features}
    errors = _standard_errors(scorer, table, weights)
    characteristics, summaries = {}, {}
    for own, error in zip(table.variables, errors, strict=True):
        variable = Variable([(by_name[table.names[place]], scorer.terms[place]) for place in own])
        name, feature = variable.name, variable.feature
        coefficient = scorer.terms[own[0]].coefficient
        places, bins = bins_of(variable, fit.training)
        woe, parts = weights_of_evidence(
            places, table.bad, len(bins), weights, smoothing="lacking outcome"
        )
        characteristics[name] = [
            PointsBin(
                **dict(rule),
                **_counts(places, place, table.bad, weights, woe[place], parts[place]),
                fitted_woe=0.0 - effect / coefficient if coefficient else None,
                points=0.0 - scale.factor * slope * effect,
            )
            for place, (rule, effect) in enumerate(bins)
            if rule.label
        ]
        guarded = [columns[source] for source in feature.sources if feature.worst is not None]
        summaries[name] = Characteristic(
            kind=feature.kind,
            of=feature.of,
            against=feature.against,
            possible={
                c.name: (c.low, c.high)
                for c in guarded
                if c.kind != "band" and None not in (c.low, c.high)
            },
            required=[c.name for c in guarded if "missing" not in c.usual],
            information_value=parts.sum(),
            coefficient=coefficient,
            standard_error=error if coefficient else None,
            p_value=statistics.Estimate(coefficient, error).p if coefficient else None,
        )
    return PointsTable(
        shipped=member in fit.model.members,
        base_points=scale.score(calibration.intercept + slope * scorer.intercept),
        characteristics=characteristics,
        summaries=summaries,
        points_per_unit=scale.factor * slope,
    )


def _counts(
    places: Ints, place: int, bad: Ints, weights: Floats | None, woe: float, information: float
) -> dict[str, float | None]:
    within = places == place
    rows, bads = int(within.sum()), int(bad[within].sum())
    if rows < MIN_SHOWN:
        return {"rows": rows, "bad_rate": None}
    return {
        "rows": rows,
        "share": statistics.mean(within, weights),
        "goods": rows - bads,
        "bads": bads,
        "bad_rate": statistics.mean(bad[within], statistics.among(weights, within)),
        "woe": woe,
        "information_value": information,
    }


def _standard_errors(scorer: Additive, table: Table, weights: Floats | None) -> Floats:
    """Wald's, given the bins. With weights they are the sandwich estimate's."""
    values, bad = table.values, table.bad
    each = [t.effect(v) / (t.coefficient or 1) for t, v in zip(scorer.terms, values.T, strict=True)]
    woe = [np.sum([each[place] for place in places], axis=0) for places in table.variables]
    design, pds = np.column_stack([*woe, np.ones(len(bad))]), expit(scorer.margin(values))
    spread = pds * (1 - pds) * (1 if weights is None else weights)
    covariance = np.linalg.pinv(design.T @ (design * spread[:, None]), hermitian=True)
    if weights is not None:
        scores = design * (weights * (bad - pds))[:, None]
        covariance = covariance @ (scores.T @ scores) @ covariance
    return np.asarray(np.sqrt(np.maximum(covariance.diagonal()[:-1], 0)))
