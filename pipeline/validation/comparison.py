"""The sittings pooled: the leaderboard, the ablation and the columns' importance."""

from collections.abc import Collection, Sequence

import numpy as np

from scoretrail.pipeline.arrays import Floats, Ints
from scoretrail.pipeline.referee import YARDSTICKS
from scoretrail.pipeline.validation import statistics
from scoretrail.pipeline.validation.evaluation import Ablation, Importance, Standing
from scoretrail.pipeline.validation.sitting import Sitting

MIN_FOLDS = 3  # for a t-test


def fold_aucs(outcomes: Sequence[Ints], pds: Sequence[Floats]) -> list[float]:
    return [statistics.auc(bad, each) for bad, each in zip(outcomes, pds, strict=True)]


def leaderboard(
    recipe: str, members: Collection[str], sittings: Sequence[Sitting], outcomes: Sequence[Ints]
) -> list[Standing]:
    bad, own = np.concatenate(outcomes), [sitting.pds for sitting in sittings]
    # A member that stood alone in some fold was the model there.
    names = dict.fromkeys(name for sitting in sittings for name in sitting.rivals)
    rivals = {name: [s.rivals.get(name, s.pds) for s in sittings] for name in names}

    def standing(name: str, role: str, pds: list[Floats], **tests: float | None) -> Standing:
        pooled = np.concatenate(pds)
        auc, low, high = statistics.auc_interval(bad, pooled)
        brier = statistics.brier(bad, pooled)
        return Standing(
            name=name, role=role, auc=auc, auc_low=low, auc_high=high, brier=brier, **tests
        )

    delong = statistics.holm(
        [statistics.delong_p(bad, np.concatenate(own), np.concatenate(r)) for r in rivals.values()]
    )
    by_fold: Sequence[float | None] = [None] * len(rivals)
    if len(sittings) >= MIN_FOLDS:
        ours = fold_aucs(outcomes, own)
        by_fold = statistics.holm(
            [statistics.paired_t_p(ours, fold_aucs(outcomes, pds)) for pds in rivals.values()]
        )
    rows = [standing(recipe, "model", own)]
    for (name, pds), paired, folded in zip(rivals.items(), delong, by_fold, strict=True):
        role = "member" if name in members else "yardstick" if name in YARDSTICKS else "challenger"
        rows.append(standing(name, role, pds, delong_p=paired, fold_p=folded))
    return sorted(rows, key=lambda row: -row.auc)


def ablation(sittings: Sequence[Sitting], bad: Ints) -> list[Ablation]:
    """In a fold whose stack did not hold a member, leaving it out changes nothing."""
    rows = []
    for name in dict.fromkeys(name for sitting in sittings for name in sitting.without):
        pds = np.concatenate([s.without.get(name, s.pds) for s in sittings])
        rows.append(
            Ablation(
                member=name,
                auc_without=statistics.auc(bad, pds),
                brier_without=statistics.brier(bad, pds),
                shuffled_auc_loss=np.mean([s.member_losses.get(name, 0) for s in sittings]),
            )
        )
    return sorted(rows, key=lambda row: row.auc_without)


def importance(sittings: Sequence[Sitting], columns: Sequence[str]) -> list[Importance]:
    rows = []
    for name in columns:
        loss, shift = np.mean([s.column_effects.get(name, (0, 0)) for s in sittings], axis=0)
        rows.append(Importance(column=name, auc_loss=loss, pd_shift=shift))
    return sorted(rows, key=lambda row: -row.auc_loss)
