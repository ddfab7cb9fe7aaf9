"""A model that adds up one term for each feature: a scorecard or a logistic regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scoretrail.ledger.formats.model_file import AdditiveSpec, Shape, TermSpec
from scoretrail.pipeline.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Term:
    """A `TermSpec` whose numbers are arrays."""

    shape: Shape
    knots: Floats
    effects: Floats
    missing: float = 0.0
    coefficient: float | None = None
    """What a scorecard multiplied its weights of evidence by. A model file does not keep it."""

    @classmethod
    def of(cls, spec: TermSpec) -> Self:
        return cls(spec.shape, np.array(spec.knots), np.array(spec.effects), spec.missing)

    def effect(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.missing, self.effect_if_known(values))

    def effect_if_known(self, values: Floats) -> Floats:
        if self.shape == "levels":
            return self.effects.take(values.astype(int))
        if self.shape == "steps":
            return self.effects.take(self.knots.searchsorted(values, "right"))
        return np.asarray(np.interp(values, self.knots, self.effects))


@dataclass(frozen=True, eq=False)
class Additive:
    terms: tuple[Term, ...]
    intercept: float

    @classmethod
    def of(cls, spec: AdditiveSpec) -> Self:
        return cls(tuple(map(Term.of, spec.terms)), spec.intercept)

    def spec(self) -> AdditiveSpec:
        terms = (
            TermSpec(
                shape=t.shape, knots=t.knots.tolist(), effects=t.effects.tolist(), missing=t.missing
            )
            for t in self.terms
        )
        return AdditiveSpec(kind="additive", intercept=self.intercept, terms=tuple(terms))

    def margin(self, values: Floats) -> Floats:
        """Log-odds of default."""
        total = np.full(len(values), self.intercept)
        gaps = np.isnan(values).sum(axis=0)
        for term, column, has_gaps in zip(self.terms, values.T, gaps, strict=True):
            total += term.effect(column) if has_gaps else term.effect_if_known(column)
        return total
