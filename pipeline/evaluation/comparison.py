"""The folds' results pooled: the leaderboard, the ablation and the columns' importance."""

from collections.abc import Collection, Sequence

import numpy as np

from scoretrail.pipeline.automl.model_selector import YARDSTICKS
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.evaluation.figures import Ablation, Importance, LeaderboardRow
from scoretrail.pipeline.evaluation.fold_result import FoldResult

MIN_FOLDS = 3  # for a t-test


def fold_aucs(outcomes: Sequence[Ints], pds: Sequence[Floats]) -> list[float]:
    return [statistics.auc(bad, each) for bad, each in zip(outcomes, pds, strict=True)]


def leaderboard(
    recipe: str,
    members: Collection[str],
    fold_results: Sequence[FoldResult],
    outcomes: Sequence[Ints],
) -> list[LeaderboardRow]:
    bad, own = np.concatenate(outcomes), [fold_result.pds for fold_result in fold_results]
    # A member that stood alone in some fold was the model there.
    names = dict.fromkeys(name for fold_result in fold_results for name in fold_result.challengers)
    challengers = {name: [s.challengers.get(name, s.pds) for s in fold_results] for name in names}

    def row(name: str, role: str, pds: list[Floats], **tests: float | None) -> LeaderboardRow:
        pooled = np.concatenate(pds)
        auc, low, high = statistics.auc_interval(bad, pooled)
        brier = statistics.brier(bad, pooled)
        return LeaderboardRow(
            name=name, role=role, auc=auc, auc_low=low, auc_high=high, brier=brier, **tests
        )

    delong = statistics.holm(
        [
            statistics.delong_p(bad, np.concatenate(own), np.concatenate(r))
            for r in challengers.values()
        ]
    )
    by_fold: Sequence[float | None] = [None] * len(challengers)
    if len(fold_results) >= MIN_FOLDS:
        ours = fold_aucs(outcomes, own)
        by_fold = statistics.holm(
            [statistics.paired_t_p(ours, fold_aucs(outcomes, pds)) for pds in challengers.values()]
        )
    rows = [row(recipe, "model", own)]
    for (name, pds), paired, folded in zip(challengers.items(), delong, by_fold, strict=True):
        role = "member" if name in members else "yardstick" if name in YARDSTICKS else "challenger"
        rows.append(row(name, role, pds, delong_p=paired, fold_p=folded))
    return sorted(rows, key=lambda row: -row.auc)


def ablation(fold_results: Sequence[FoldResult], bad: Ints) -> list[Ablation]:
    """In a fold whose stack did not hold a member, leaving it out changes nothing."""
    rows = []
    for name in dict.fromkeys(name for fold_result in fold_results for name in fold_result.without):
        pds = np.concatenate([s.without.get(name, s.pds) for s in fold_results])
        rows.append(
            Ablation(
                member=name,
                auc_without=statistics.auc(bad, pds),
                brier_without=statistics.brier(bad, pds),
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
