"""Where to cut a quantity: about ten bins of like size, at round numbers."""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import pairwise

import numpy as np

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.exploration.figures import FEWEST

_BINS, _FEW_VALUES = 10, 12
_LEAST_SHARE, _LEAST_ROWS = 0.02, 20
"""The least size to aim for, where the commonest values leave little or most cells are blank."""


def round_edges(values: Floats, weights: Floats) -> list[float]:
    """A bin holds its lower edge. A value that would fill a bin has one to itself."""
    distinct, places, rows = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return []
    shares = np.bincount(places, weights) / weights.sum()
    below = np.append(0, shares.cumsum())
    least = max(_LEAST_SHARE, _LEAST_ROWS / len(values))
    size = max(1 / _BINS, least)
    for _ in range(_BINS):
        alone = (shares >= size) | (len(distinct) <= _FEW_VALUES)
        size = max(shares[~alone].sum() / max(1, _BINS - alone.sum()), least)
    ends = {0, len(distinct), *np.flatnonzero(alone), *(np.flatnonzero(alone) + 1)}
    edges = set()
    for start, end in pairwise(sorted(ends)):
        share = below[end] - below[start]
        if start and alone[start] and rows[start] >= FEWEST:
            edges.add(float(distinct[start]))
        elif start and (alone[start] or share >= size / 3):
            edges.add(_roundest(distinct[start - 1], distinct[start - 1], distinct[start]))
        parts = min(end - start, round(share / size))
        for part in range(1, parts):
            wanted = below[start] + share * part / parts + np.array([-size, 0, size]) / 5
            low, near, high = np.searchsorted(below, wanted, "right").clip(start + 2, end) - 1
            edges.add(_roundest(distinct[low - 1], distinct[near], distinct[high]))
    ordered = sorted(edges)
    counts = np.bincount(np.searchsorted(ordered, values, "right"), minlength=len(ordered) + 1)
    return [ordered[run[0] - 1] for run in pooled(counts, FEWEST)[1:]]


def _roundest(above: float, near: float, up_to: float) -> float:
    for step in _steps(max(abs(above), abs(up_to))):
        whole = math.floor(Decimal(str(near)) / step)
        around = (float(n * step) for n in (whole, whole + 1))
        if fitting := [number for number in around if above < number <= up_to]:
            return min(fitting, key=lambda number: abs(number - near))
    return float(up_to)


def _steps(largest: float) -> Iterator[Decimal]:
    """Such as 1000, 500, 100, 50 and so on, to the last digit of a float."""
    top = Decimal(largest).adjusted() + 1
    for power in range(top, top - 18, -1):
        yield from (Decimal(1).scaleb(power), Decimal(5).scaleb(power - 1))


def pooled(counts: Iterable[int], fewest: int) -> list[list[int]]:
    """Runs of adjacent places, each with that many rows if there are so many in all."""
    runs: list[list[int]] = []
    held = fewest
    for place, count in enumerate(counts):
        if held >= fewest:
            runs.append([])
            held = 0
        runs[-1].append(place)
        held += count
    if held < fewest and runs[1:]:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs
