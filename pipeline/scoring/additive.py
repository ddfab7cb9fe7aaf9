"""A model that adds up one term for each feature: a scorecard or a logistic regression."""

from dataclasses import dataclass

import numpy as np

from scoretrail.ledger.formats.model_file import Shape
from scoretrail.pipeline.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Term:
    shape: Shape
    """One effect for each code, for each bin between knots, or for each knot of a broken line."""
    knots: Floats
    effects: Floats
    missing: float = 0.0
    coefficient: float | None = None
    """What a scorecard multiplied its weights of evidence by. A model file does not keep it."""

    def effect(self, values: Floats) -> Floats:
        if self.shape == "levels":
            return np.take(self.effects, values.astype(int))
        if self.shape == "steps":
            found = self.effects[np.searchsorted(self.knots, values, side="right")]
        else:
            found = np.interp(values, self.knots, self.effects)
        return np.where(np.isnan(values), self.missing, found)


@dataclass(frozen=True, eq=False)
class Additive:
    terms: tuple[Term, ...]
    intercept: float

    def margin(self, values: Floats) -> Floats:
        """Log-odds of default."""
        total = np.full(len(values), self.intercept)
        for term, column in zip(self.terms, values.T, strict=True):
            total += term.effect(column)
        return total
