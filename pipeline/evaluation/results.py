"""Every figure of an evaluation that follows from its test rows alone."""

from collections.abc import Collection, Sequence

from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.evaluation import comparison, performance, segments
from scoretrail.pipeline.evaluation.approval_ratios import (
    USUAL_APPROVAL_RATE,
    cutoff_approving,
    ratios_over_range,
)
from scoretrail.pipeline.evaluation.cautions import cautions
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, by_group
from scoretrail.pipeline.evaluation.figures import Cutoff, Evaluation, Results, Weighting
from scoretrail.pipeline.evaluation.held_out import HeldOutRows


def results_of(
    rows: HeldOutRows, recipe: str, members: Collection[str] = (), *, is_stated: bool = False
) -> Results:
    """`recipe` names the model on the leaderboard, and `members` are the parts of its blend."""
    bad, pds, declined, weights = rows.bad, rows.pds, rows.declined, rows.weights
    metrics = performance.metrics(bad, pds, declined, weights)
    grades = [grade for grade in performance.grades(bad, pds, weights) if grade.rows >= MIN_SHOWN]
    protected = rows.protected
    approved = pds < cutoff_approving(USUAL_APPROVAL_RATE, pds, weights)
    ratios = ratios_over_range(protected, pds, weights)
    effective = statistics.effective_counts(bad, weights)
    by_vintage, by_segment = segments.by_vintage(rows), segments.by_segment(rows)
    return Results(
        cautions=list(
            cautions(
                metrics,
                grades,
                ratios,
                [*by_vintage, *by_segment],
                effective=effective,
                is_stated=is_stated,
            )
        ),
        weighting=None
        if weights is None
        else Weighting(loans=weights.sum(), effective_rows=effective[0]),
        metrics=metrics,
        fold_aucs=comparison.fold_aucs(rows, pds),
        leaderboard=comparison.leaderboard(recipe, members, rows),
        roc=performance.roc(bad, pds, weights),
        precision_recall=performance.precision_recall(bad, pds, weights),
        calibration=performance.bands(bad, pds, weights, MIN_SHOWN),
        cutoffs=_spaced(performance.cutoffs(bad, pds, weights), rows),
        grades=grades,
        groups=by_group(protected, bad, pds, ~approved, weights),
        groups_approval_rate=statistics.mean(approved, weights),
        approval_ratios=ratios,
        vintages=by_vintage,
        segments=by_segment,
    )


def with_results(evaluation: Evaluation, rows: HeldOutRows) -> Evaluation:
    """The evaluation with the figures and cautions of these rows in place of its own."""
    members, made = [member.name for member in evaluation.members], evaluation.recalibration
    results = results_of(rows, evaluation.recipe, members, is_stated=bool(made and made.rate))
    notes = [*results.cautions, *evaluation.run_cautions]
    return evaluation.model_copy(update=dict(results) | {"cautions": notes})


def _spaced(cutoffs: Sequence[Cutoff], rows: HeldOutRows) -> list[Cutoff]:
    """Without those that are so close that their difference would tell of single loans."""
    kept, before = [], 0
    for cutoff in cutoffs[:-1]:
        approved = int((rows.pds <= cutoff.pd).sum())
        if min(approved - before, len(rows.pds) - approved) >= MIN_SHOWN:
            kept.append(cutoff)
            before = approved
    return [*kept, cutoffs[-1]]
