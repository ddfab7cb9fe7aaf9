"""Between probabilities and log-odds, to the same bit as SciPy, which is slow to import.

NumPy's own `exp` and `log` round differently on different processors.
"""

import math

import numpy as np

from scoretrail.pipeline.core.arrays import Floats

_LARGEST_EXPONENT = 700


def expit(log_odds: Floats) -> Floats:
    exponents = np.minimum(-log_odds, _LARGEST_EXPONENT).tolist()
    shares: Floats = 1 / (1 + np.fromiter(map(math.exp, exponents), float, len(log_odds)))
    return shares


def logit(shares: Floats) -> Floats:
    return np.fromiter(map(_logit, shares.tolist()), float, len(shares))


def _logit(share: float) -> float:
    if 0.3 <= share <= 0.65:  # Near a half, the quotient would lose digits.
        return math.log1p(2 * (share - 0.5)) - math.log1p(-2 * (share - 0.5))
    return math.log(share / (1 - share)) if 0 < share < 1 else math.nan
