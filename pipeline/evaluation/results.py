"""Every figure of an evaluation that follows from its test rows alone."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scoretrail.pipeline.automl.model_selector import YARDSTICKS
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import jeffreys_interval
from scoretrail.pipeline.evaluation import performance, segments
from scoretrail.pipeline.evaluation.applicants import Applicants, Tally
from scoretrail.pipeline.evaluation.fairness import (
    MIN_SHOWN,
    USUAL_APPROVAL_RATE,
    cutoff_approving,
    proxy_cautions,
    ratio_cautions,
)
from scoretrail.pipeline.evaluation.figures import (
    ApprovalRatios,
    Cutoff,
    Evaluation,
    Grade,
    LeaderboardRow,
    Metrics,
    Results,
    Segment,
    Weighting,
)
from scoretrail.pipeline.evaluation.held_out import HeldOutRows

MIN_FOLDS = 3  # for a t-test
ENOUGH = 100  # of the rarer outcome; with fewer, an AUC's interval is wider than about ±0.05
SUSPICIOUS_AUC = 0.93
_WITHDRAWN = (
    "An erasure has destroyed the figures by protected group, and any caution about them. The "
    "table of cut-offs that can still be computed gives each group's approval ratio."
)


def results_of(
    rows: HeldOutRows,
    recipe: str,
    members: Collection[str] = (),
    *,
    is_stated: bool = False,
    is_inferred: bool = False,
) -> Results:
    """`recipe` names the model on the leaderboard, and `members` are the parts of its blend."""
    bad, pds, declined, weights = rows.bad, rows.pds, rows.declined, rows.weights
    metrics = performance.metrics(bad, pds, declined, weights)
    grades = [grade for grade in performance.grades(bad, pds, weights) if grade.rows >= MIN_SHOWN]
    everyone = Applicants.of(rows)
    usual = cutoff_approving(USUAL_APPROVAL_RATE, everyone.pds, everyone.weights)
    ratios = everyone.ratios_over_range()
    effective = statistics.effective_counts(bad, weights)
    by_vintage, by_segment = segments.by_vintage(rows), segments.by_segment(rows)
    return Results(
        cautions=[
            *cautions(
                metrics,
                grades,
                ratios,
                [*by_vintage, *by_segment],
                effective=effective,
                is_stated=is_stated,
                is_inferred=is_inferred,
            ),
            *everyone.cautions(),
        ],
        never_booked=everyone.never_booked,
        weighting=None
        if weights is None
        else Weighting(loans=weights.sum(), effective_rows=effective[0]),
        metrics=metrics,
        fold_aucs=_fold_aucs(rows, pds),
        leaderboard=_leaderboard(recipe, members, rows),
        roc=performance.roc(bad, pds, weights),
        precision_recall=performance.precision_recall(bad, pds, weights),
        calibration=performance.bands(bad, pds, weights, MIN_SHOWN),
        cutoffs=_cutoffs(everyone),
        grades=grades,
        groups=everyone.groups_at(usual),
        groups_approval_rate=statistics.mean(everyone.pds < usual, everyone.weights),
        approval_ratios=ratios,
        vintages=by_vintage,
        segments=by_segment,
    )


def with_results(evaluation: Evaluation, rows: HeldOutRows) -> Evaluation:
    """The evaluation with the figures and cautions of these rows in place of its own."""
    members, made = [member.name for member in evaluation.members], evaluation.recalibration
    results = results_of(rows, evaluation.recipe, members, is_stated=bool(made and made.rate))
    notes = [*results.cautions, *evaluation.run_cautions]
    return evaluation.model_copy(update=dict(results) | {"cautions": notes, "withdrawn_groups": ()})


def without_groups(evaluation: Evaluation) -> Evaluation:
    """Its lasting copy, which has no figure by a protected column."""
    columns = evaluation.protected_columns
    said = {*ratio_cautions(evaluation.approval_ratios), *proxy_cautions(evaluation.proxies)}
    said.add(_WITHDRAWN)
    return evaluation.model_copy(
        update={
            "groups": [],
            "approval_ratios": [],
            "proxies": [],
            "segments": [each for each in evaluation.segments if each.column not in columns],
            "cautions": [*(each for each in evaluation.cautions if each not in said), _WITHDRAWN],
            "run_cautions": [each for each in evaluation.run_cautions if each not in said],
            "withdrawn_groups": columns,
        }
    )


def _cutoffs(everyone: Applicants) -> list[Cutoff]:
    """Without those that are so close that their difference would tell of single loans."""
    loans, weights = everyone.loans, everyone.weights
    limits = statistics.quantiles(everyone.pds, performance.APPROVAL_RATES, weights)
    found = performance.cutoffs(loans.bad, loans.pds, loans.weights, limits)
    kept, before, whole = [], Tally(0, 0), everyone.tally(everyone.pds <= 1)
    for cutoff in found:
        approved = everyone.pds <= cutoff.pd
        tally = everyone.tally(approved)
        if tally == whole or (tally.is_apart_from(before) and tally.is_apart_from(whole)):
            rates = {
                "approval_rate": statistics.mean(approved, weights),
                "unknown_share": everyone.unknown_share(approved),
            }
            kept.append(cutoff.model_copy(update=rates))
            before = tally
    return kept


def _fold_aucs(rows: HeldOutRows, pds: Floats) -> list[float]:
    return [
        statistics.auc(rows.bad[own], pds[own], statistics.among(rows.weights, own))
        for own in (rows.folds == fold for fold in np.unique(rows.folds))
    ]


def _leaderboard(recipe: str, members: Collection[str], rows: HeldOutRows) -> list[LeaderboardRow]:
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
        ours = _fold_aucs(rows, rows.pds)
        by_fold = statistics.holm(
            [statistics.paired_t_p(ours, _fold_aucs(rows, pds)) for pds in challengers.values()]
        )
    found = [row(recipe, "model", rows.pds)]
    for (name, pds), paired, folded in zip(challengers.items(), delong, by_fold, strict=True):
        role = "member" if name in members else "yardstick" if name in YARDSTICKS else "challenger"
        found.append(row(name, role, pds, delong_p=paired, fold_p=folded))
    return sorted(found, key=lambda row: -row.auc)


def cautions(
    metrics: Metrics,
    grades: Sequence[Grade],
    ratios: Sequence[ApprovalRatios],
    segments: Sequence[Segment] = (),
    *,
    effective: tuple[float, float] | None = None,
    is_stated: bool = False,
    is_inferred: bool = False,
) -> Iterator[str]:
    """What a validator should be told before reading any figure.

    If the test rows are weighted, `effective` gives their effective counts.
    `is_stated` if the level of the PDs was set to a long-run rate, and `is_inferred` if reject
    inference has raised it.
    """
    rarer, kind = min((metrics.bads, "defaults"), (metrics.rows - metrics.bads, "good loans"))
    if rarer < ENOUGH:
        yield (
            f"The test rows hold only {rarer} {kind}: too few to conclude which model is best, "
            "or whether the PDs of a grade or a group are right."
        )
    if metrics.auc_low <= 0.5:
        yield "The model is not shown to rank loans better than chance. Do not lend on it."
    if metrics.auc > SUSPICIOUS_AUC:
        yield (
            f"An AUC of {metrics.auc:.3f} is rare in credit scoring. Check that the most "
            "important columns were known when the loan was decided."
        )
    rows, bads = effective or (metrics.rows, metrics.bads)
    low, high = jeffreys_interval(rows, bads, 0.99)
    if not low <= metrics.mean_pd <= high:
        cause = (
            "The stated long-run rate makes that gap, so judge its source."
            if is_stated
            else "The bad rate may be shifting, or the newest loans may not have had time to "
            "default. Training with a window, or only on older loans, would mend that."
        )
        if is_inferred and metrics.mean_pd > high:
            cause = (
                "Reject inference raises the PDs to those of all applicants, and the test has only "
                "booked loans. The report gives the mean PD without it."
            )
        yield (
            f"The mean PD on the test rows is {metrics.mean_pd:.1%} but {metrics.bad_rate:.1%} "
            f"defaulted, a gap beyond chance. {cause}"
        )
    if understated := [grade.name for grade in grades if grade.understated]:
        noun = "grades" if len(understated) > 1 else "grade"
        yield f"The Jeffreys test finds the PD too low in {noun} {', '.join(understated)}."
    # Where the whole book's PD is too low, so is most segments', and that has been said.
    if metrics.mean_pd >= low and (
        parts := [f"{s.column} is {s.value}" for s in segments if s.finding == "too low"]
    ):
        yield f"The Jeffreys test finds the PD too low where {'; '.join(parts)}."
    yield from ratio_cautions(ratios)
