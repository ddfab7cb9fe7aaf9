"""The periods that stability is measured over."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scoretrail.pipeline.core.arrays import Ints
from scoretrail.pipeline.core.maturity import MaturityReport, VintageCounts
from scoretrail.pipeline.exploration.figures import FEWEST

_MOST, _PARTS, _FEWEST_LOANS = 12, 5, 50
_LEAST_SHARE = 0.05
"""Of a period. A lender's first few loans would otherwise mark nearly every column as shifted."""
_MONTHS = (1, 3, 12, 24, 60, 120, 1200, 12_000)


class Periods(NamedTuple):
    labels: list[str]
    places: Ints
    """Each row's period, or -1 if it has no date."""


def by_date(dates: pd.Series) -> Periods:
    """Months, quarters or years. One with few loans is joined to its neighbour."""
    known = dates.notna().to_numpy()
    months = dates.to_numpy()[known].astype("datetime64[M]").astype(np.int64) + 1970 * 12
    width = next(width for width in _MONTHS if len(np.unique(months // width)) <= _MOST)
    _, own, counts = np.unique(months // width, return_inverse=True, return_counts=True)
    runs = pooled(counts, max(_FEWEST_LOANS, int(_LEAST_SHARE * len(months))))
    places = np.full(len(dates), -1)
    places[known] = np.searchsorted([run[0] for run in runs], own, "right") - 1
    spans = (months[places[known] == place] for place in range(len(runs)))
    return Periods([_span(_label(m.min(), width), _label(m.max(), width)) for m in spans], places)


def by_order(rows: int) -> Periods:
    parts = max(1, min(_PARTS, rows // _FEWEST_LOANS))
    places = np.arange(rows) * parts // rows
    starts = np.searchsorted(places, np.arange(parts + 1))
    return Periods([f"{starts[n] + 1:,} to {starts[n + 1]:,}" for n in range(parts)], places)


def without_small_vintages(maturity: MaturityReport) -> MaturityReport:
    runs = pooled((vintage.loans for vintage in maturity.periods), _FEWEST_LOANS)
    joined = (_joined([maturity.periods[place] for place in run]) for run in runs)
    return maturity.model_copy(update={"periods": [v for v in joined if v.loans >= FEWEST]})


def _joined(vintages: Sequence[VintageCounts]) -> VintageCounts:
    loans = [vintage.totals[0] for vintage in vintages]
    months = zip(*(vintage.curve for vintage in vintages), strict=False)
    return VintageCounts(
        label=_span(vintages[0].label, vintages[-1].label),
        curve=[round(float(np.average(shares, weights=loans)), 4) for shares in months],
        weights=np.sum([vintage.totals for vintage in vintages], axis=0).tolist(),
        **{n: sum(getattr(v, n) for v in vintages) for n in ("loans", "bad", "open", "used")},
    )


def _label(month: int, width: int) -> str:
    year, month = divmod(month, 12)
    return {1: f"{year}-{month + 1:02}", 3: f"{year} Q{month // 3 + 1}"}.get(width, str(year))


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first.split(' to ')[0]} to {last.split(' to ')[-1]}"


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
    if held < fewest and len(runs) > 1:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs
