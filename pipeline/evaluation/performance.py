"""How well PDs rank and match outcomes. Needs only the two, so it serves any later sample too."""

import numpy as np
from scipy.special import logit
from sklearn import metrics as sk

from scoretrail.ledger.formats.scale import MasterScale, Scale
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import among, effective_counts, mean
from scoretrail.pipeline.evaluation.figures import Band, Cutoff, Grade, Metrics, TrainingFit

CURVE_POINTS = 150
APPROVAL_RATES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)


def fit_of(bad: Ints, pds: Floats, weights: Floats | None = None) -> TrainingFit:
    """The figures that need no threshold."""
    auc = statistics.auc(bad, pds, weights)
    false_rate, true_rate, _ = sk.roc_curve(bad, pds, sample_weight=weights)
    return TrainingFit(
        rows=len(bad),
        bad_rate=mean(bad, weights),
        mean_pd=mean(pds, weights),
        auc=auc,
        gini=2 * auc - 1,
        ks=np.abs(true_rate - false_rate).max(),
        brier=statistics.brier(bad, pds, weights),
        log_loss=mean(statistics.log_losses(bad, pds), weights),
    )


def metrics(bad: Ints, pds: Floats, declined: Flags, weights: Floats | None = None) -> Metrics:
    _, low, high = statistics.auc_interval(bad, pds, weights)
    weighted = {"sample_weight": weights}
    return Metrics(
        **dict(fit_of(bad, pds, weights)),
        bads=int(bad.sum()),
        auc_low=low,
        auc_high=high,
        gini_low=2 * low - 1,
        gini_high=2 * high - 1,
        average_precision=sk.average_precision_score(bad, pds, **weighted),
        calibration_error=statistics.calibration_error(bad, pds, weights),
        accuracy=sk.accuracy_score(bad, declined, **weighted),
        balanced_accuracy=sk.balanced_accuracy_score(bad, declined, **weighted),
        precision=sk.precision_score(bad, declined, zero_division=0, **weighted),
        recall=sk.recall_score(bad, declined, **weighted),
        specificity=sk.recall_score(bad, declined, pos_label=0, **weighted),
        f1=sk.f1_score(bad, declined, **weighted),
        mcc=sk.matthews_corrcoef(bad, declined, **weighted),
    )


def _thinned(across: Floats, up: Floats) -> list[tuple[float, float]]:
    places = np.unique(np.linspace(0, len(across) - 1, CURVE_POINTS).round().astype(int))
    return [(round(float(across[i]), 4), round(float(up[i]), 4)) for i in places]


def roc(bad: Ints, pds: Floats, weights: Floats | None = None) -> list[tuple[float, float]]:
    return _thinned(*sk.roc_curve(bad, pds, sample_weight=weights)[:2])


def precision_recall(
    bad: Ints, pds: Floats, weights: Floats | None = None
) -> list[tuple[float, float]]:
    precision, recall, _ = sk.precision_recall_curve(bad, pds, sample_weight=weights)
    return _thinned(recall[-2::-1], precision[-2::-1])


def bands(bad: Ints, pds: Floats, weights: Floats | None = None, fewest: int = 1) -> list[Band]:
    """Tenths, or fewer bands if a tenth would have under `fewest` rows."""
    count = min(10, max(1, len(bad) // fewest))
    # Cut by value, because tied PDs cut by position would follow the order of the file.
    edges = statistics.quantiles(pds, [n / count for n in range(1, count + 1)], weights)
    places, found = np.searchsorted(edges, pds), []
    for place in np.flatnonzero(np.bincount(places) >= fewest):
        own = among(weights, rows := places == place)
        low, high = statistics.jeffreys_interval(*effective_counts(bad[rows], own))
        mean_pd, bad_rate = mean(pds[rows], own), mean(bad[rows], own)
        found.append(Band(mean_pd=mean_pd, bad_rate=bad_rate, low=low, high=high))
    return found


def cutoffs(
    bad: Ints, pds: Floats, weights: Floats | None = None, limits: Floats | None = None
) -> list[Cutoff]:
    """What approving every loan up to each PD would have done."""
    if limits is None:
        limits = statistics.quantiles(pds, APPROVAL_RATES, weights)
    return [
        Cutoff(
            pd=limit,
            score=Scale().score(logit(limit)) if 0 < limit < 1 else None,
            approval_rate=mean(pds <= limit, weights),
            bad_rate=mean(bad[pds <= limit], among(weights, pds <= limit)),
            bads_declined=mean(pds[bad == 1] > limit, among(weights, bad == 1)),
            goods_declined=mean(pds[bad == 0] > limit, among(weights, bad == 0)),
        )
        for limit in np.unique(limits[limits >= pds.min()])
    ]


def grades(
    bad: Ints, pds: Floats, weights: Floats | None = None, scale: MasterScale = MasterScale()
) -> list[Grade]:
    places, edges = np.searchsorted(scale.edges, pds, side="right"), (0.0, *scale.edges, 1.0)
    members = {int(place): places == place for place in np.unique(places)}
    means = [mean(pds[rows], among(weights, rows)) for rows in members.values()]
    p_values = [
        statistics.jeffreys_p(*effective_counts(bad[rows], among(weights, rows)), mean_pd)
        for rows, mean_pd in zip(members.values(), means, strict=True)
    ]
    return [
        Grade(
            name=scale.names[place],
            pd_from=edges[place],
            pd_to=edges[place + 1],
            rows=int(rows.sum()),
            bads=int(bad[rows].sum()),
            mean_pd=mean_pd,
            bad_rate=mean(bad[rows], among(weights, rows)),
            jeffreys_p=p_value,
            understated=adjusted < 0.05,
        )
        for (place, rows), mean_pd, p_value, adjusted in zip(
            members.items(), means, p_values, statistics.holm(p_values), strict=True
        )
    ]
