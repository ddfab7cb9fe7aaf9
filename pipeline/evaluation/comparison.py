"""The folds' results pooled: the leaderboard, the ablation and the columns' importance."""

from collections.abc import Collection, Sequence

import numpy as np

from scoretrail.pipeline.automl.model_selector import YARDSTICKS
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.evaluation.figures import Ablation, Importance, LeaderboardRow, TrainingFit
from scoretrail.pipeline.evaluation.fold_result import FoldResult
from scoretrail.pipeline.evaluation.held_out import HeldOutRows

MIN_FOLDS = 3  # for a t-test


def fold_aucs(rows: HeldOutRows, pds: Floats) -> list[float]:
    return [
        statistics.auc(rows.bad[own], pds[own], statistics.among(rows.weights, own))
        for own in (rows.folds == fold for fold in np.unique(rows.folds))
    ]


def challengers_of(fold_results: Sequence[FoldResult]) -> dict[str, Floats]:
    """A member that stood alone in some fold was the model there."""
    names = dict.fromkeys(name for fold_result in fold_results for name in fold_result.challengers)
    return {
        name: np.concatenate([s.challengers.get(name, s.pds) for s in fold_results])
        for name in names
    }


def leaderboard(recipe: str, members: Collection[str], rows: HeldOutRows) -> list[LeaderboardRow]:
    bad, weights, challengers = rows.bad, rows.weights, rows.challengers

    def row(name: str, role: str, pds: Floats, **tests: float | None) -> LeaderboardRow:
        auc, low, high = statistics.auc_interval(bad, pds, weights)
        brier = statistics.brier(bad, pds, weights)
        return LeaderboardRow(
            name=name, role=role, auc=auc, auc_low=low, auc_high=high, brier=brier, **tests
        )

    delong = statistics.holm(
        [statistics.delong_p(bad, rows.pds, pds, weights) for pds in challengers.values()]
    )
    by_fold: Sequence[float | None] = [None] * len(challengers)
    if len(rows.thresholds) >= MIN_FOLDS:
        ours = fold_aucs(rows, rows.pds)
        by_fold = statistics.holm(
            [statistics.paired_t_p(ours, fold_aucs(rows, pds)) for pds in challengers.values()]
        )
    found = [row(recipe, "model", rows.pds)]
    for (name, pds), paired, folded in zip(challengers.items(), delong, by_fold, strict=True):
        role = "member" if name in members else "yardstick" if name in YARDSTICKS else "challenger"
        found.append(row(name, role, pds, delong_p=paired, fold_p=folded))
    return sorted(found, key=lambda row: -row.auc)


def training_fit(fold_results: Sequence[FoldResult]) -> TrainingFit:
    means = {
        name: np.mean([getattr(s.training, name) for s in fold_results])
        for name in TrainingFit.model_fields
    }
    return TrainingFit.model_validate(means | {"rows": round(means["rows"])})


def ablation(
    fold_results: Sequence[FoldResult], bad: Ints, weights: Floats | None
) -> list[Ablation]:
    """In a fold whose stack did not hold a member, leaving it out changes nothing."""
    rows = []
    for name in dict.fromkeys(name for fold_result in fold_results for name in fold_result.without):
        pds = np.concatenate([s.without.get(name, s.pds) for s in fold_results])
        rows.append(
            Ablation(
                member=name,
                auc_without=statistics.auc(bad, pds, weights),
                brier_without=statistics.brier(bad, pds, weights),
                shuffled_auc_loss=np.mean([s.member_losses.get(name, 0) for s in fold_results]),
            )
        )
    return sorted(rows, key=lambda row: row.auc_without)


def importance(fold_results: Sequence[FoldResult], columns: Sequence[str]) -> list[Importance]:
    rows = []
    for name in columns:
        loss, shift = np.mean([s.column_effects.get(name, (0, 0)) for s in fold_results], axis=0)
        rows.append(Importance(column=name, auc_loss=loss, pd_shift=shift))
    return sorted(rows, key=lambda row: -row.auc_loss)
