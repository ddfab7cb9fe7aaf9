"""A scorecard as a table of bins in the lender's own terms, whose points add up to its score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.automl.configuration import Fit
from scoretrail.pipeline.automl.training_rows import TrainingRows
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import weights_of_evidence
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.evaluation.figures import (
    BinKind,
    BinRule,
    Characteristic,
    PointsBin,
    PointsTable,
)
from scoretrail.pipeline.features.column import InputColumn, span, written
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member
from scoretrail.pipeline.scoring.stack import Stack

_UNUSUAL_SOURCE = "(an unusual value in one of its columns)"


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
    errors = _standard_errors(scorer, table)
    characteristics, summaries = {}, {}
    for own, error in zip(table.variables, errors, strict=True):
        variable = _Variable([(by_name[table.names[place]], scorer.terms[place]) for place in own])
        name, feature = variable.name, variable.feature
        coefficient = scorer.terms[own[0]].coefficient
        places, bins = _bins_of(variable, fit.training)
        woe, parts = weights_of_evidence(
            places, table.bad, len(bins), weights, smoothing="lacking outcome"
        )
        characteristics[name] = [
            PointsBin(
                **dict(rule),
                **_counts(places, place, table.bad, weights, woe[place], parts[place]),
                # A subtraction from 0.0 never gives -0.0, as a plain minus would.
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


def _standard_errors(scorer: Additive, table: Table) -> Floats:
    """Wald's, given the bins. If the fit had weights, they are the sandwich estimate's."""
    values, bad, weights = table.values, table.bad, table.weights
    each = [t.effect(v) / (t.coefficient or 1) for t, v in zip(scorer.terms, values.T, strict=True)]
    woe = [np.sum([each[place] for place in places], axis=0) for places in table.variables]
    design, pds = np.column_stack([*woe, np.ones(len(bad))]), expit(scorer.margin(values))
    spread = pds * (1 - pds) * (1 if weights is None else weights)
    covariance = np.linalg.pinv(design.T @ (design * spread[:, None]), hermitian=True)
    if weights is not None:
        scores = design * (weights * (bad - pds))[:, None]
        covariance = covariance @ (scores.T @ scores) @ covariance
    return np.asarray(np.sqrt(np.maximum(covariance.diagonal()[:-1], 0)))


class _Values(NamedTuple):
    """What a column can hold: a blank, a value that is not listed, and then the listed ones."""

    listed: Sequence[str]
    computed: Floats
    """The feature for each."""
    unusual: Flags


@dataclass(frozen=True)
class _Variable:
    """A scorecard's terms for one column, with its blanks and codes, or for a derived feature."""

    parts: Sequence[tuple[Feature, Term]]
    """The `code` feature, if there is one, comes last."""

    @property
    def feature(self) -> Feature:
        return self.parts[0][0]

    @property
    def name(self) -> str:
        feature = self.feature
        if feature.is_joint_gap:
            return feature.name
        is_part = feature.kind == "code" or feature.low is not None or feature.high is not None
        return feature.of[0] if is_part else feature.name

    def merged(self) -> Term:
        """One term for the ordinary values, whose `missing` is the effect of a blank."""
        if self.parts[0][1].shape == "levels":
            return self.parts[0][1]
        steps = [term for _, term in self.parts if term.shape == "steps"]
        knots = np.unique(np.concatenate([term.knots for term in steps]))
        effects = np.sum([term.effect(np.append(-np.inf, knots)) for term in steps], axis=0)
        return Term("steps", knots, effects + self._of_code(OTHER), self.of_gap(MISSING))

    def of_gap(self, code: int) -> float:
        return sum(term.missing for _, term in self.parts) + self._of_code(code)

    def of_unusual(self) -> float:
        return sum(float(term.effect(np.array([f.worst], float))[0]) for f, term in self.parts)

    def _of_code(self, code: int) -> float:
        feature, term = self.parts[-1]
        return float(term.effects[code]) if feature.kind == "code" else 0.0


def _bins_of(
    variable: _Variable, training: TrainingRows
) -> tuple[Ints, list[tuple[BinRule, float]]]:
    """Each row's bin, and each bin's rule and effect. A bin that no value reaches has no label."""
    feature, term = replace(variable.feature, low=None, high=None), variable.merged()
    is_guarded, sources = feature.worst is not None, [training.columns[n] for n in feature.sources]
    own = sources[0]
    codes = own.special if feature.kind == "value" else ()
    if term.shape == "levels":
        effects = np.unique(term.effects).tolist()
    else:
        of_codes = [variable.of_gap(code) for code, _ in enumerate(codes, FIRST_LEVEL)]
        effects = [*term.effects, *of_codes, term.missing]

    def places(values: Floats, unusual: Flags) -> Ints:
        if term.shape == "levels":
            found = np.searchsorted(effects, term.effect(values))
        else:
            steps = np.searchsorted(term.knots, values, side="right")
            found = np.where(np.isnan(values), len(effects) - 1, steps)
        return np.where(unusual & is_guarded, len(effects), found)

    # A feature of several columns is blank for any of their causes.
    no_value = " or ".join(dict.fromkeys(map(training.blank, feature.sources)))
    if variable.feature.is_joint_gap:
        rules = _joint_rules(feature, no_value)
    elif term.shape == "levels" or (len(sources) == 1 and own.kind == "band"):
        held = _values_of(feature, own)
        taken = places(held.computed, held.unusual)
        rules = [
            _listing(feature, own, held.listed, taken == place, no_value, is_worst=False)
            for place in range(len(effects))
        ]
        if is_guarded:
            worst = taken == len(effects)
            rules.append(_listing(feature, own, held.listed, worst, no_value, is_worst=True))
    else:
        rules = _ranges(feature, term, own, codes, no_value)
    unusual = np.logical_or.reduce([column.is_unusual(training.readings) for column in sources])
    rows = places(compute([feature], training.columns, training.readings)[:, 0], unusual)
    for place, code in enumerate(codes, len(term.effects)):
        rows[training.readings[own.name] == code] = place
    if is_guarded:
        effects.append(variable.of_unusual())
    return rows, list(zip(rules, effects, strict=True))


def _joint_rules(feature: Feature, no_value: str) -> list[BinRule]:
    gap = "blank" if all(gaps == (MISSING,) for gaps in feature.gaps) else "blank or a risky code"
    if no_value != "blank":
        gap += f" ({no_value})"
    rules = [
        BinRule(label="one of its columns has a value", kind="range"),
        BinRule(label=f"each of {', '.join(feature.of)} is {gap}", kind="missing", blank=True),
    ]
    if feature.worst is not None:
        rules.append(BinRule(label=_UNUSUAL_SOURCE, kind="unusual"))
    return rules


def _values_of(feature: Feature, column: InputColumn) -> _Values:
    if column.kind == "band":
        readings = {column.name: np.array([np.nan, -1, *range(len(column.levels))])}
        computed = compute([feature], {column.name: column}, readings)[:, 0]
        return _Values(column.levels, computed, column.is_unusual(readings))
    listed = feature.labels({column.name: column})[FIRST_LEVEL:]
    unusual = np.zeros(FIRST_LEVEL + len(listed), bool)
    unusual[MISSING] = "missing" not in column.usual
    unusual[OTHER] = column.kind == "category" and "other" not in column.usual
    return _Values(listed, np.arange(len(unusual), dtype=float), unusual)


def _listing(
    feature: Feature,
    column: InputColumn,
    listed: Sequence[str],
    taken: Flags,
    no_value: str,
    is_worst: bool,
) -> BinRule:
    levels = [level for level, own in zip(listed, taken[FIRST_LEVEL:], strict=True) if own]
    blank, unlisted, words = bool(taken[MISSING]), bool(taken[OTHER]), list(levels)
    if column.kind == "band" and feature.kind == "value" and len(levels) > 3:
        words = [f"{levels[0]} \N{HORIZONTAL ELLIPSIS} {levels[-1]}"]
    is_number = column.kind not in ("category", "band")
    if blank:
        words.append(f"({no_value})")
    if unlisted:
        words.append("(any ordinary value)" if is_number else "(any unlisted value)")
    if is_worst and is_number:
        words.append(_impossible(column))
    kind: BinKind = "levels" if levels else "other" if unlisted else "missing"
    return BinRule(
        label=", ".join(words),
        kind="unusual" if is_worst else kind,
        levels=levels,
        blank=blank,
        unlisted=unlisted,
    )


def _ranges(
    feature: Feature, term: Term, own: InputColumn, codes: Sequence[float], no_value: str
) -> list[BinRule]:
    edges = pairwise([None, *map(_first_value, term.knots.tolist()), None])
    rules = [BinRule(label=span(*ends), kind="range", low=ends[0], high=ends[1]) for ends in edges]
    for code in map(own.spell, codes):
        rules.append(BinRule(label=f"code {code}", kind="missing", levels=[code]))
    is_plain = feature.is_plain
    blank = not is_plain or feature.worst is None or "missing" in own.usual
    rules.append(BinRule(label=f"({no_value})" if blank else "", kind="missing", blank=blank))
    if feature.worst is not None:
        label = _impossible(own) if is_plain else _UNUSUAL_SOURCE
        if not blank:
            label = f"({no_value}), {label}"
        rules.append(BinRule(label=label, kind="unusual", blank=not blank))
    return rules


def _impossible(column: InputColumn) -> str:
    if column.low is None or column.high is None:
        return "(impossible value)"
    return f"(outside {written(column.low)} to {written(column.high)})"


def _first_value(knot: float) -> float:
    """The least value of single precision from the knot on, as 0.3 and not as 0.30000001."""
    single = np.float32(knot)
    return float(str(single if float(single) >= knot else np.nextafter(single, np.inf)))
