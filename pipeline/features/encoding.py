"""Features as a tree learner takes them: one number each."""

from typing import Literal

import numpy as np

from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.bin_statistics import credited_rates, excess_rates, least_rates
from scoretrail.pipeline.features.feature import Encoding
from scoretrail.pipeline.features.table import Table

Style = Literal["native", "imputed", "ordinal"]
"""native: a category becomes its bad rate, and gaps stay gaps.
imputed: the same, with gaps filled by the median and outliers bounded.
ordinal: a category becomes its position (unknown is -1), and gaps the median or the mode.
In each, a quantity with a direction has its gaps filled as the table says.
"""

MANY_LEVELS = 16
TAIL = 0.002
_TRACE = 1e-9  # of a row, so that levels without any still have a mean


def encode(table: Table, style: Style) -> tuple[Encoding, Floats]:
    """Fit an encoding, and return it with the matrix to train on."""
    fill, low, high = (
        np.full(len(table.names), start, dtype=np.float32) for start in (np.nan, -np.inf, np.inf)
    )
    lookups = {}
    for place, (values, size) in enumerate(zip(table.values.T, table.sizes, strict=True)):
        if size:
            is_ordinal = style == "ordinal"
            codes = values.astype(int)
            lookups[place] = _positions(codes, size) if is_ordinal else level_risks(table, place)
        elif style != "native" or table.directions.get(table.names[place]):
            # A filled gap lies between the best and the worst value, as `Feature.worst` needs.
            known = values[~np.isnan(values)]
            least, fill[place], most = (
                np.quantile(known, [TAIL, 0.5, 1 - TAIL]) if len(known) else np.zeros(3)
            )
            if style == "imputed" and least < most:
                low[place], high[place] = least, most
            wanted = table.fills.get(table.names[place], fill[place])
            fill[place] = np.clip(wanted, low[place], high[place])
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


def _out_of_fold_rates(table: Table, place: int) -> Floats:
    """Rates from other rows only. With many levels, a row's own outcome shows in its rate."""
    codes, rates = table.values[:, place].astype(int), np.empty(len(table))
    parts = np.random.default_rng(place).integers(5, size=table.groups.max() + 1)[table.groups]
    column = table.keep([table.names[place]])
    for part in np.unique(parts):
        held = parts == part
        others = level_risks(column.take(np.flatnonzero(~held)), 0)
        rates[held] = others[codes[held]]
    return rates


def level_risks(table: Table, place: int) -> Floats:
    """A number for each code of a categorical feature, which rises with its risk."""
    name, size = table.names[place], table.sizes[place]
    if name in table.code_risks:
        return table.code_risks[name]
    codes = table.values[:, place].astype(int)
    smoothed = excess_rates(codes, table.bad, size, table.weights)
    least = least_rates(codes, table.bad, size, table.weights) - table.bad.mean()
    risks: Floats = np.maximum(smoothed, least).astype(np.float32)
    if not table.directions.get(name):
        return risks
    # Smoothing would rank a risky blank under levels that default less often.
    blank = credited_rates(codes, table.bad, size, table.weights)[MISSING]
    risks[MISSING] = blank - table.bad.mean()
    return _with_unlisted_last(risks, np.bincount(codes, table.weights, size).astype(float))


def _with_unlisted_last(risks: Floats, rows: Floats) -> Floats:
    """Anyone can make up a value, so no level may be riskier than the unlisted ones.

    The riskiest levels are pooled with them until that holds, which is the closest such fit.
    """
    pool, pooled = [OTHER], risks[OTHER]
    for level in np.argsort(-risks, stable=True):
        if level != OTHER and risks[level] > pooled:
            pool.append(int(level))
            pooled = np.average(risks[pool], weights=rows[pool] + _TRACE)
    found = risks.copy()
    found[pool] = pooled
    return found
