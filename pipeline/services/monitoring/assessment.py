"""Stability and performance of a model on rows that it has not seen, and what stands out."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation import performance
from scoretrail.pipeline.evaluation.baseline import Bins, relative
from scoretrail.pipeline.evaluation.fairness import by_group
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.monitoring.figures import Performance, Stability, StabilityBin
from scoretrail.pipeline.services.prediction import Predictor

FEWEST_OF_EACH = 5
FEW_DEFAULTS = 30
_MODERATE, _SHIFTED, _SIGNIFICANT = 0.1, 0.25, 0.05


class Drift:
    """Counts rows into the bins that were frozen at training."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._baseline = predictor, predictor.baseline
        self._counts = {
            name: np.zeros(len(bins.shares), np.int64)
            for name, bins in self._baseline.columns.items()
        }

    def add(self, readings: Readings) -> None:
        for name, values in relative(
            self._predictor.model, self._baseline.origin, readings
        ).items():
            self._counts[name] += self._baseline.columns[name].counts(values)

    def features(self) -> tuple[Stability, ...]:
        found = [
            _stability(
                name,
                self._baseline.columns[name],
                counts,
                self._predictor.training_rows,
                self._predictor.model.columns[name].levels,
            )
            for name, counts in self._counts.items()
            if counts.any()
        ]
        return tuple(sorted(found, key=lambda each: -each.psi))

    def score(self, pds: Floats) -> Stability:
        bins = self._baseline.score
        return _stability("PD", bins, bins.counts(pds), self._predictor.metrics.rows, ())


def _stability(
    name: str, bins: Bins, counts: Ints, earlier_rows: int, levels: tuple[str, ...]
) -> Stability:
    if bins.edges is None:
        labels = ["missing", "unseen or rare", *levels]
    else:
        ranges = [f"up to {edge:.4g}" for edge in bins.edges]
        above = f"above {bins.edges[-1]:.4g}" if bins.edges else "any"
        labels = ["missing", *ranges, above, *(f"code {code:g}" for code in bins.special)]
    psi, rows = bins.psi(counts), int(counts.sum())
    # Both sides are samples, so chance alone gives a PSI of about chi-squared times 1/n + 1/m.
    used = np.count_nonzero(counts + np.array(bins.shares))
    chance = psi <= stats.chi2.isf(0.001, max(1, used - 1)) * (1 / rows + 1 / earlier_rows)
    return Stability(
        name=name,
        psi=psi,
        level="stable"
        if chance or psi < _MODERATE
        else "moderate"
        if psi < _SHIFTED
        else "shifted",
        bins=tuple(
            StabilityBin(label=label, expected=share, actual=count / rows)
            for label, share, count in zip(labels, bins.shares, counts.tolist(), strict=True)
            if share or count
        ),
    )


def performance_of(
    predictor: Predictor, bad: Ints, pds: Floats, declined: Flags, protected: pd.DataFrame
) -> Performance | None:
    """None while there are too few outcomes of either kind."""
    if min(bad.sum(), len(bad) - bad.sum()) < FEWEST_OF_EACH:
        return None
    metrics, initial = performance.metrics(bad, pds, declined), predictor.metrics
    change = metrics.auc - initial.auc
    # Both AUCs are estimates. The wider half of each interval is the one not cut off at 0 or 1.
    reach = math.hypot(*(max(m.auc - m.auc_low, m.auc_high - m.auc) for m in (metrics, initial)))
    return Performance(
        metrics=metrics,
        initial_auc=initial.auc,
        auc_change=change,
        auc_p=stats.norm.cdf(change * stats.norm.ppf(0.975) / reach)
        if reach
        else float(change >= 0),
        grades=performance.grades(bad, pds),
        groups=by_group(protected, bad, pds, declined),
    )


def alerts(stabilities: Iterable[Stability], result: Performance | None) -> tuple[str, ...]:
    found = [
        f"{each.name} has shifted since training (PSI {each.psi:.2f})."
        for each in stabilities
        if each.level == "shifted"
    ]
    if result and result.auc_p < _SIGNIFICANT:
        found.append(
            f"The AUC has fallen from {result.initial_auc:.3f} to {result.metrics.auc:.3f}."
        )
    for grade in result.grades if result else ():
        if grade.understated:
            found.append(
                f"Grade {grade.name} understates risk: {grade.bad_rate:.1%} defaulted, against a "
                f"mean PD of {grade.mean_pd:.1%}."
            )
    return tuple(found)


def cautions(result: Performance | None) -> tuple[str, ...]:
    if result is None:
        return (f"Performance needs at least {FEWEST_OF_EACH} defaults and as many repaid loans.",)
    if result.metrics.bads < FEW_DEFAULTS:
        return (f"With {result.metrics.bads} defaults there are too few to conclude much.",)
    return ()
