"""A generated book of company loans: many ratios of a few accounts, and few defaults.

The seed draws the ratios and the true risk as well as the rows, so each seed is another lender.
Some ratios move the risk one way, some are risky at both ends, and some matter only in pairs.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm

ACCOUNTS = (
    *("assets", "sales", "costs", "cash", "stock", "debtors", "creditors", "loans", "equity"),
    *("wages", "interest", "property", "tax", "depreciation", "reserves", "overdraft"),
)


def _ratios(rng, rows: int, count: int) -> pd.DataFrame:
    factors = rng.normal(size=(rows, 4)) @ rng.normal(0, 0.4, (4, len(ACCOUNTS)))
    accounts = np.exp(factors + 0.4 * rng.standard_t(5, factors.shape))
    ratios = {}
    while len(ratios) < count:
        one, other, base = rng.choice(len(ACCOUNTS), 3, replace=False)
        name, top = ACCOUNTS[one], accounts[:, one]
        if rng.random() < 0.4:
            name, top = f"{name}_less_{ACCOUNTS[other]}", top - accounts[:, other]
        ratios[f"{name}_to_{ACCOUNTS[base]}"] = top / accounts[:, base]
    return pd.DataFrame(ratios).round(4)


def generate(
    seed: int, rows: int = 6000, columns: int = 100, bad_rate: float = 0.07, pairs: float = 1
) -> tuple[pd.DataFrame, np.ndarray]:
    """`pairs` scales the risk that only two ratios together show."""
    rng = np.random.default_rng(seed)
    frame = _ratios(rng, rows, columns)
    chosen = frame.iloc[:, rng.choice(columns, 12, replace=False)]
    scores = norm.ppf(chosen.rank() / (rows + 1))
    margin = np.tanh(scores[:, :6]) @ rng.normal(0, 0.7, 6)
    margin += 0.5 * np.abs(scores[:, 6:8]).sum(axis=1)
    margin += pairs * 1.5 * (scores[:, 8] > 0.5) * (scores[:, 9] < 0)
    margin += pairs * 0.8 * np.tanh(scores[:, 10] * scores[:, 11])
    level = brentq(lambda level: expit(margin + level).mean() - bad_rate, -30, 30)
    bad = (rng.random(rows) < expit(margin + level)).astype(int)
    for name in frame.columns[::10]:
        frame.loc[rng.random(rows) < 0.05, name] = np.nan
    return frame, bad
