"""Stability and performance of a model on rows that it has not seen, and what stands out.

Stability is the PSI on bins that were frozen at training, over the last 30 days or the last 240
decisions, whichever is worse. With under 100 decisions it is `too-few`, unless it shows a shift.
Earlier shifts are sought in every run of 240 decisions, by a test that allows for their number.

Only approved applicants get loans, which lowers even a sound model's AUC, so both AUCs are taken
over the PDs below the cut-off. An alert says when a Jeffreys test finds the PDs too low, or the bad
rate under nine tenths of the mean PD. Another names each protected group whose approval ratio has
its whole interval under four fifths.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.scale import MasterScale
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.bin_statistics import stability_level
from scoretrail.pipeline.evaluation import performance
from scoretrail.pipeline.evaluation.baseline import Bins, relative
from scoretrail.pipeline.evaluation.fairness import by_group
from scoretrail.pipeline.evaluation.figures import Grade
from scoretrail.pipeline.features.column import InputColumn, Readings
from scoretrail.pipeline.services.monitoring.figures import Performance, Stability, StabilityBin
from scoretrail.pipeline.services.prediction import Predictor

SCORE = "PD"
"""What the stability of the score is named, beside that of the inputs."""
FEWEST_OF_EACH = 5
FEW_DEFAULTS = 30
FEWEST_ROWS = 100
"""With fewer, a shift can be seen if it is large, but its absence cannot."""
_SIGNIFICANT = 0.05
PRUDENT_MARGIN = 0.1
"""The share of a PD by which it may be too high without an alert, since that is the safe side."""
Count = Callable[[float], float]
"""How many have a PD under a limit, as a number or as a share."""


class Drift:
    """Counts rows into the bins that were frozen at training."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._baseline = predictor, predictor.baseline
        self._counts = {
            name: np.zeros(len(bins.shares)) for name, bins in self._baseline.columns.items()
        }

    def add(self, readings: Readings, weights: Floats | None = None) -> None:
        for name, values in relative(
            self._predictor.model, self._baseline.origin, readings
        ).items():
            self._counts[name] += _counts(self._baseline.columns[name], values, weights)

    def features(self) -> tuple[Stability, ...]:
        blanks = {each.name: each.blank for each in self._predictor.model.aggregates}
        found = [
            _stability(
                name,
                self._baseline.columns[name],
                counts,
                self._predictor.training_rows,
                self._predictor.model.columns[name],
                blanks.get(name, "missing"),
            )
            for name, counts in self._counts.items()
            if counts.any()
        ]
        return tuple(sorted(found, key=lambda each: -each.psi))

    def score(self, pds: Floats, weights: Floats | None = None) -> Stability:
        bins = self._baseline.score
        return _stability(
            SCORE,
            bins,
            _counts(bins, pds, weights),
            self._predictor.metrics.rows,
            InputColumn(SCORE, "number"),
        )


def _counts(bins: Bins, values: Floats, weights: Floats | None) -> Floats:
    """Weighted rows count as the unweighted sample that would be as precise, by Kish's rule."""
    if weights is None:
        return bins.counts(values).astype(float)
    rows: int = round(weights.sum() ** 2 / (weights @ weights))
    return bins.shares_of(values, weights) * rows


def _stability(
    name: str,
    bins: Bins,
    counts: Floats,
    earlier_rows: int,
    column: InputColumn,
    blank: str = "missing",
) -> Stability:
    if bins.edges is None:
        labels = [blank, "unseen or rare", *column.levels]
    else:
        edges = [
            column.spell(e if column.kind == "band" else float(f"{e:.4g}")) for e in bins.edges
        ]
        ranges = [*(f"up to {edge}" for edge in edges), f"above {edges[-1]}" if edges else "any"]
        labels = [blank, *ranges, *(f"code {column.spell(code)}" for code in bins.special)]
    if not (rows := round(counts.sum())):  # Every one of them has been erased.
        return Stability(name=name, psi=0, rows=0, level="too-few", bins=())
    psi = bins.psi(counts)
    used = int(np.count_nonzero(counts + np.array(bins.shares)))
    level = stability_level(psi, used, 1 / rows + 1 / earlier_rows)
    return Stability(
        name=name,
        psi=psi,
        rows=rows,
        level="too-few" if level == "stable" and rows < FEWEST_ROWS else level,
        bins=tuple(
            StabilityBin(label=label, expected=share, actual=count / rows)
            for label, share, count in zip(labels, bins.shares, counts.tolist(), strict=True)
            if share or count
        ),
    )


def limits_of(policy: Policy | None) -> list[float]:
    return [float(each) for each in (policy.refer_from, policy.cutoff) if each] if policy else []


def cut_at(limits: Sequence[float], booked: Count, applied: Count) -> float | None:
    """The lowest limit above which applicants got loans less than half as often.

    That must hold up to the next limit and also beyond, since a narrow band can be thin by chance.
    """
    for limit, next_limit in zip(limits, [*limits[1:], 1], strict=False):
        rate = booked(limit) / applied(limit) if applied(limit) else 0
        if all(
            booked(end) - booked(limit) < rate * (applied(end) - applied(limit)) / 2
            for end in (next_limit, 1)
        ):
            return limit
    return None


def performance_of(
    predictor: Predictor,
    policy: Policy | None,
    bad: Ints,
    pds: Floats,
    declined: Flags,
    protected: pd.DataFrame,
    below: float | None = None,
    weights: Floats | None = None,
) -> Performance | None:
    """None while there are too few outcomes of either kind.

    A cut-off lowers the AUC of the loans that are made. With `below`, both the AUC now and the
    initial one are therefore taken over the PDs under it.
    """
    compared = pds < (below or 1)
    if statistics.rarer_count(bad[compared]) < FEWEST_OF_EACH:
        return None
    metrics = performance.metrics(bad, pds, declined, weights)
    auc, low, high = statistics.auc_interval(
        bad[compared], pds[compared], statistics.among(weights, compared)
    )
    initial, initial_reach = _initial_auc(predictor, below)
    # Both AUCs are estimates. The wider half of an interval is the one not cut off at 0 or 1.
    reach = math.hypot(max(auc - low, high - auc), initial_reach)
    return Performance(
        metrics=metrics,
        auc=auc,
        below=below,
        initial_auc=initial,
        auc_change=auc - initial,
        auc_p=stats.norm.cdf((auc - initial) * statistics.Z_95 / reach)
        if reach
        else float(auc >= initial),
        book_p=statistics.jeffreys_p(*statistics.effective_counts(bad, weights), metrics.mean_pd),
        overstatement=overstatement(bad, pds, below, weights),
        grades=_grades(bad, pds, below, weights, policy.master_scale if policy else MasterScale()),
        groups=by_group(protected, bad, pds, declined, weights),
    )


def overstatement(
    bad: Ints, pds: Floats, below: float | None = None, weights: Floats | None = None
) -> str | None:
    """An alert if the mean PD is far too high. It needs no default: their absence tells too.

    The few who got a loan with a PD from `below` on were picked by someone who knew more than the
    model. They should do better than their PDs, so they do not count.
    """
    rows = pds < (below or 1)
    bad, pds, weights = bad[rows], pds[rows], statistics.among(weights, rows)
    if not len(bad) or _too_high_p(bad, pds, weights) >= _SIGNIFICANT / 2:
        return None
    loans = f"the loans with a PD under {below:.1%}" if below else "the whole book"
    return (
        f"The PDs overstate the risk of {loans}: {statistics.mean(bad, weights):.1%} defaulted, "
        f"against a mean PD of {statistics.mean(pds, weights):.1%}."
    )


def _too_high_p(bad: Ints, pds: Floats, weights: Floats | None) -> float:
    """One-sided: small when the bad rate is under the mean PD by more than a prudent margin."""
    least = (1 - PRUDENT_MARGIN) * statistics.mean(pds, weights)
    return 1 - statistics.jeffreys_p(*statistics.effective_counts(bad, weights), least)


def _grades(
    bad: Ints, pds: Floats, below: float | None, weights: Floats | None, scale: MasterScale
) -> list[Grade]:
    """Each is also tested for a PD that is far too high, unless it has loans from `below` on."""
    grades, p_values = performance.grades(bad, pds, weights, scale), {}
    for grade in grades:
        rows = (pds >= grade.pd_from) & (pds < grade.pd_to)
        if rows.any() and pds[rows].max() < (below or 1):
            own = statistics.among(weights, rows)
            p_values[grade.name] = _too_high_p(bad[rows], pds[rows], own)
    adjusted = dict(zip(p_values, statistics.holm(list(p_values.values())), strict=True))
    return [
        grade.model_copy(update={"overstated": adjusted.get(grade.name, 1) < _SIGNIFICANT / 2})
        for grade in grades
    ]


def _initial_auc(predictor: Predictor, below: float | None) -> tuple[float, float]:
    """The AUC of the model's own test rows under a PD, and half its 95% interval."""
    metrics = predictor.metrics
    if below is None:
        return metrics.auc, max(metrics.auc - metrics.auc_low, metrics.auc_high - metrics.auc)
    evaluation = predictor.evaluation()
    cuts, (goods, bads) = evaluation.cutoffs, np.array(evaluation.roc).T
    # What is left of the ROC curve beyond the cut-off is the curve of those under it.
    start = float(np.interp(below, [c.pd for c in cuts], [c.goods_declined for c in cuts]))
    grid = np.linspace(min(start, 0.99), 1, 1000)
    curve = np.interp(grid, goods, bads)
    if curve[0] >= 1:
        return 0.5, 1.0
    auc = float(np.mean((curve - curve[0]) / (1 - curve[0])))
    sizes = metrics.bads * (1 - curve[0]), (metrics.rows - metrics.bads) * (1 - grid[0])
    return auc, statistics.Z_95 * math.sqrt(sum(1 / (12 * size) for size in sizes))


def has_fallen(result: Performance) -> bool:
    """Under a cut-off the initial AUC is itself an approximation, so the test is stricter."""
    return result.auc_p < (_SIGNIFICANT / 5 if result.below else _SIGNIFICANT)


def alerts(stabilities: Iterable[Stability], result: Performance | None) -> tuple[str, ...]:
    found = [
        f"{each.name} has shifted since training (PSI {each.psi:.2f})."
        for each in stabilities
        if each.level == "shifted"
    ]
    if result is None:
        return tuple(found)
    if has_fallen(result):
        among = f" among PDs under {result.below:.1%}" if result.below else ""
        found.append(
            f"The AUC has fallen from {result.initial_auc:.3f} to {result.auc:.3f}{among}."
        )
    if result.book_p is not None and result.book_p < _SIGNIFICANT / 2:
        found.append(
            f"The PDs understate the risk of the whole book: {result.metrics.bad_rate:.1%} "
            f"defaulted, against a mean PD of {result.metrics.mean_pd:.1%}."
        )
    if result.overstatement:
        found.append(result.overstatement)
    for grade in result.grades:
        if grade.understated or grade.overstated:
            verb = "understates" if grade.understated else "overstates"
            found.append(
                f"Grade {grade.name} {verb} risk: {grade.bad_rate:.1%} defaulted, against a "
                f"mean PD of {grade.mean_pd:.1%}."
            )
    return tuple(found)


def cautions(result: Performance | None) -> tuple[str, ...]:
    if result is None:
        return (f"Performance needs at least {FEWEST_OF_EACH} defaults and as many repaid loans.",)
    if result.metrics.bads < FEW_DEFAULTS:
        return (f"With {result.metrics.bads} defaults there are too few to conclude much.",)
    return ()
