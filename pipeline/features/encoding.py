"""Features as a tree learner takes them: one number each."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.features.table import Table

Style = Literal["native", "imputed", "ordinal"]
"""native: a category becomes its bad rate, and gaps stay gaps.
imputed: the same, with gaps filled by the median and outliers bounded.
ordinal: a category becomes its position (unknown is -1), and gaps the median or the mode.
"""

PRIOR_ROWS = 20  # a level's bad rate is pulled toward the portfolio's by this many rows
FEWEST_EXPECTED = 5  # defaults, for a level to count as safer than the portfolio
MANY_LEVELS = 16
TAIL = 0.002


@dataclass(frozen=True, eq=False)
class Encoding:
    lookups: dict[int, Floats]
    fill: Floats
    low: Floats
    high: Floats

    def apply(self, values: Floats) -> Floats:
        matrix = np.clip(np.where(np.isnan(values), self.fill, values), self.low, self.high)
        for place, lookup in self.lookups.items():
            matrix[:, place] = lookup[values[:, place].astype(int)]
        return matrix


def encode(table: Table, style: Style) -> tuple[Encoding, Floats]:
    """Fit an encoding, and return it with the matrix to train on."""
    fill, low, high = (
        np.full(len(table.names), start, dtype=np.float32) for start in (np.nan, -np.inf, np.inf)
    )
    lookups = {}
    for place, (values, size) in enumerate(zip(table.values.T, table.sizes, strict=True)):
        if size:
            codes = values.astype(int)
            lookups[place] = (
                _positions(codes, size)
                if style == "ordinal"
                else bad_rates(codes, table.bad, size, table.weights)
            )
        elif style != "native" or table.directions.get(table.names[place]):
            # A filled gap lies between the best and the worst value, as `Feature.worst` needs.
            known = values[~np.isnan(values)]
            least, fill[place], most = (
                np.quantile(known, [TAIL, 0.5, 1 - TAIL]) if len(known) else np.zeros(3)
            )
            if style == "imputed" and least < most:
                low[place], high[place] = least, most
    encoding = Encoding(lookups, fill, low, high)
    matrix = encoding.apply(table.values)
    for place in lookups:
        if style != "ordinal" and table.sizes[place] > MANY_LEVELS:
            matrix[:, place] = _out_of_fold_rates(table, place)
    return encoding, matrix


def _positions(codes: Ints, size: int) -> Floats:
    counts = np.bincount(codes, minlength=size)
    positions = np.where(counts > 0, np.arange(size) - FIRST_LEVEL, -1).astype(np.float32)
    positions[MISSING] = positions[OTHER + counts[OTHER:].argmax()]
    return positions


def bad_rates(codes: Ints, bad: Ints, size: int, weights: Floats | None = None) -> Floats:
    """Each level's bad rate, as a distance from the portfolio's. An unseen level has none."""
    excess = np.bincount(codes, (bad - bad.mean()) * (1 if weights is None else weights), size)
    rates = excess / (np.bincount(codes, weights, size) + PRIOR_ROWS)
    return np.where(unproven(codes, bad, size), 0, rates).astype(np.float32)


def unproven(codes: Ints, bad: Ints, size: int) -> Flags:
    """The levels that look better than the portfolio, on too few rows to have shown that."""
    expected = np.bincount(codes, minlength=size) * bad.mean()
    return np.asarray((np.bincount(codes, bad, size) < expected) & (expected < FEWEST_EXPECTED))


def _out_of_fold_rates(table: Table, place: int) -> Floats:
    """Rates from other rows only. With many levels, a row's own outcome shows in its rate."""
    codes, rates = table.values[:, place].astype(int), np.empty(len(table))
    parts = np.random.default_rng(place).integers(5, size=table.groups.max() + 1)[table.groups]
    for part in np.unique(parts):
        held = parts == part
        weights = None if table.weights is None else table.weights[~held]
        others = bad_rates(codes[~held], table.bad[~held], table.sizes[place], weights)
        rates[held] = others[codes[held]]
    return rates
