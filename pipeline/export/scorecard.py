"""An additive model as points, which add up to the score of its PD.

Beside `pd`, an export gives `score`, `points_NAME` for each feature, and `reason_1` to `reason_4`.
These reasons can differ from a decision's: every applicant gets them, small losses count, and
columns are grouped only by their wording.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from scoretrail.ledger.formats.decisions import MAX_REASONS
from scoretrail.ledger.formats.model_file import AdditiveSpec, FeatureSpec, TermSpec
from scoretrail.ledger.formats.reference_scorer import MIN_PD
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.export.expressions import Expression, bounded, call
from scoretrail.pipeline.scoring.additive import Term

_MAX_NAME = 50  # PostgreSQL keeps 63 bytes of a name.


@dataclass(frozen=True)
class Characteristic:
    feature: str
    output: str
    points: TermSpec
    reason: str
    baseline: float
    """The points of the policy's profile, or with no policy the most that there are."""


@dataclass(frozen=True)
class Scorecard:
    model: Exportable
    base_points: float
    characteristics: tuple[Characteristic, ...]
    score_output: str
    reason_outputs: tuple[str, ...]

    @classmethod
    def of(cls, model: Exportable) -> Self:
        spec, found = model.spec, []
        intercept, taken = spec.stack.intercept, {name.casefold() for name in model.schema.names()}
        columns = {feature.name: _charged_columns(feature) for feature in spec.features}
        for weight, member in zip(spec.stack.weights, spec.members, strict=True):
            assert isinstance(member.scorer, AdditiveSpec)
            intercept += weight * member.scorer.intercept
            for name, term in zip(member.features, member.scorer.terms, strict=True):
                points = _scaled(term, -model.scale.factor * weight / len(columns[name]))
                baseline = _baseline(points, model.typical[name] if model.typical else None)
                for column in columns[name]:
                    output = unused(f"points_{name}", taken)
                    reason = model.wording.get(column, column)
                    found.append(Characteristic(name, output, points, reason, baseline))
        reasons = tuple(unused(f"reason_{n + 1}", taken) for n in range(MAX_REASONS))
        base = model.scale.score(intercept)
        return cls(model, base, tuple(found), unused("score", taken), reasons)

    def score(self, total: Expression) -> Expression:
        """Within the scores of the least and the greatest PD."""
        margin = math.log((1 - MIN_PD) / MIN_PD)
        return bounded(total, self.model.scale.score(margin), self.model.scale.score(-margin))

    def pd(self, score: Expression) -> Expression:
        scale = self.model.scale
        odds = call("exp", call("/", call("-", score, scale.score(0)), scale.factor))
        return call("/", 1.0, call("+", 1.0, odds))

    def outputs(self) -> list[str]:
        scale = self.model.scale
        against = "the policy's typical applicant" if self.model.typical else "the best values"
        return [
            f"{self.score_output} is {scale.points:g} at odds of {scale.odds:g} to 1, and "
            f"{scale.doubling:g} more for twice the odds.",
            f"It is {self.base_points:.6f} plus the points_ outputs.",
            f"{self.reason_outputs[0]} to {self.reason_outputs[-1]} say where most points were "
            f"lost against {against}.",
        ]


def unused(name: str, taken: set[str]) -> str:
    """A name for an output that none of the lender's columns has. It is added to `taken`."""
    name = name.encode()[:_MAX_NAME].decode(errors="ignore")
    found, number = name, 1
    while found.casefold() in taken:
        number += 1
        found = f"{name}_{number}"
    taken.add(found.casefold())
    return found


def _charged_columns(feature: FeatureSpec) -> tuple[str, ...]:
    """The columns whose reasons share a feature's points equally."""
    return feature.of if feature.kind == "joint" else feature.of[:1]


def _scaled(term: TermSpec, factor: float) -> TermSpec:
    """Adding 0.0 turns -0.0 into 0.0, which an export would otherwise spell with its sign."""
    effects = tuple(factor * each + 0.0 for each in term.effects)
    return term.model_copy(update={"effects": effects, "missing": factor * term.missing + 0.0})


def _baseline(points: TermSpec, typical: float | None) -> float:
    if typical is None:
        return max(points.effects)
    return float(Term.of(points).effect(np.array([typical]))[0])
