"""How well PDs rank and match outcomes. Needs only the two, so it serves any later sample too."""

import numpy as np
from sklearn import metrics as sk

from scoretrail.ledger.formats.scale import GRADE_EDGES, GRADES
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.evaluation.figures import Band, Cutoff, Grade, Metrics

CURVE_POINTS = 150
APPROVAL_RATES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)


def metrics(bad: Ints, pds: Floats, declined: Flags) -> Metrics:
    auc, low, high = statistics.auc_interval(bad, pds)
    false_rate, true_rate, _ = sk.roc_curve(bad, pds)
    return Metrics(
        rows=len(bad),
        bads=int(bad.sum()),
        bad_rate=float(bad.mean()),
        mean_pd=float(pds.mean()),
        auc=auc,
        auc_low=low,
        auc_high=high,
        gini=2 * auc - 1,
        gini_low=2 * low - 1,
        gini_high=2 * high - 1,
        ks=np.abs(true_rate - false_rate).max(),
        average_precision=sk.average_precision_score(bad, pds),
        brier=statistics.brier(bad, pds),
        log_loss=float(statistics.log_losses(bad, pds).mean()),
        calibration_error=statistics.calibration_error(bad, pds),
        accuracy=sk.accuracy_score(bad, declined),
        balanced_accuracy=sk.balanced_accuracy_score(bad, declined),
        precision=sk.precision_score(bad, declined, zero_division=0),
        recall=sk.recall_score(bad, declined),
        specificity=sk.recall_score(bad, declined, pos_label=0),
        f1=sk.f1_score(bad, declined),
        mcc=sk.matthews_corrcoef(bad, declined),
    )


def _thinned(across: Floats, up: Floats) -> list[tuple[float, float]]:
    places = np.unique(np.linspace(0, len(across) - 1, CURVE_POINTS).round().astype(int))
    return [(round(float(across[i]), 4), round(float(up[i]), 4)) for i in places]


def roc(bad: Ints, pds: Floats) -> list[tuple[float, float]]:
    return _thinned(*sk.roc_curve(bad, pds)[:2])


def precision_recall(bad: Ints, pds: Floats) -> list[tuple[float, float]]:
    precision, recall, _ = sk.precision_recall_curve(bad, pds)
    return _thinned(recall[-2::-1], precision[-2::-1])


def bands(bad: Ints, pds: Floats) -> list[Band]:
    # Cut by value, because tied PDs cut by position would follow the order of the file.
    tenths = np.searchsorted(np.quantile(pds, np.linspace(0.1, 0.9, 9)), pds)
    found = []
    for rows in (tenths == tenth for tenth in np.unique(tenths)):
        low, high = statistics.jeffreys_interval(int(rows.sum()), int(bad[rows].sum()))
        found.append(Band(mean_pd=pds[rows].mean(), bad_rate=bad[rows].mean(), low=low, high=high))
    return found


def cutoffs(bad: Ints, pds: Floats) -> list[Cutoff]:
    """What approving every loan up to each PD would have done."""
    return [
        Cutoff(
            pd=limit,
            approval_rate=np.mean(pds <= limit),
            bad_rate=bad[pds <= limit].mean(),
            bads_declined=np.mean(pds[bad == 1] > limit),
            goods_declined=np.mean(pds[bad == 0] > limit),
        )
        for limit in np.unique(np.quantile(pds, APPROVAL_RATES, method="inverted_cdf"))
    ]


def grades(bad: Ints, pds: Floats) -> list[Grade]:
    places, edges = np.searchsorted(GRADE_EDGES, pds, side="right"), (0.0, *GRADE_EDGES, 1.0)
    members = {int(place): places == place for place in np.unique(places)}
    p_values = [
        statistics.jeffreys_p(int(rows.sum()), int(bad[rows].sum()), float(pds[rows].mean()))
        for rows in members.values()
    ]
    return [
        Grade(
            name=GRADES[place],
            pd_from=edges[place],
            pd_to=edges[place + 1],
            rows=int(rows.sum()),
            bads=int(bad[rows].sum()),
            mean_pd=pds[rows].mean(),
            bad_rate=bad[rows].mean(),
            jeffreys_p=p_value,
            understated=adjusted < 0.05,
        )
        for (place, rows), p_value, adjusted in zip(
            members.items(), p_values, statistics.holm(p_values), strict=True
        )
    ]
