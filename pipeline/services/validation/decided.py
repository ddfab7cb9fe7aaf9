"""What a pack says of everyone who applied: their stability, their groups and their overrides."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.pipeline.core.statistics import jeffreys_interval
from scoretrail.pipeline.evaluation import disparity
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.services.monitoring import rates
from scoretrail.pipeline.services.monitoring.watch import Watch
from scoretrail.pipeline.services.validation.pack_figures import Decided, DecidedSegment, Overrides
from scoretrail.pipeline.services.validation.quality import quality_of

_OUTCOMES = ("approve", "refer", "decline")


def decided_in(watch: Watch, outcomes: Mapping[str, bool]) -> Decided | None:
    """`outcomes` says, by UID, whether each tested loan defaulted."""
    made, approval = watch.period.made, watch.approval
    if made.empty or approval is None:
        return None
    kept = made[~made["erased"]]
    groups = disparity.groups_of(watch.period.protected.loc[kept.index])
    approved, stopped = (
        (kept["final"] == "approve").to_numpy(),
        (kept["decision"] != "approve").to_numpy(),
    )
    segments = (_segment(watch, part, route) for part, route in enumerate(watch.routes) if route)
    return Decided(
        review_id=approval.id,
        first=made["time"].min(),
        last=made["time"].max(),
        decisions=len(made),
        erased=made["erased"].sum(),
        routed_otherwise=watch.period.routed_otherwise,
        rates=rates.shares(made),
        overrides=list(_overrides(made, outcomes)),
        groups=list(disparity.group_approvals(groups, approved)),
        lifted=list(disparity.group_approvals(groups[stopped], approved[stopped])),
        rules=list(rates.rule_hits(made, approval.policy, watch.approvals)),
        segments=[each for each in segments if each],
    )


def _segment(watch: Watch, part: int, route: Route) -> DecidedSegment | None:
    if (table := watch.readings(part)).empty:
        return None
    applicants, reference = watch.applicants(part)
    predictor, cutoff = reference.predictor, float(route.policy.cutoff)
    readings = {str(name): cells.to_numpy() for name, cells in table.items()}
    pds = watch.period.made["pd"].loc[table.index].to_numpy(float)
    groups = disparity.groups_of(watch.period.protected.loc[table.index])
    score, features = applicants.stability()
    return DecidedSegment(
        name=route.segment.name if route.segment else None,
        model_id=route.model_id,
        cutoff=cutoff,
        applicants=len(table),
        score=score,
        features=features,
        months=list(applicants.months()),
        shifts=applicants.shifts(),
        quality=quality_of(predictor, readings),
        fair_lending=disparity.fair_lending(predictor.model, readings, pds, groups, cutoff),
    )


def _overrides(made: pd.DataFrame, outcomes: Mapping[str, bool]) -> Iterator[Overrides]:
    """A loan that was decided several times counts by its last decision."""
    bad = made["uid"].map(outcomes).where(~made["uid"].duplicated(keep="last"))
    for decision in _OUTCOMES:
        for final in sorted(_OUTCOMES, key=lambda each: each != decision):
            rows = (made["decision"] == decision) & (made["final"] == final)
            if not rows.any():
                continue
            loans, figures = rows & bad.notna(), {}
            if (count := int(loans.sum())) >= MIN_SHOWN:
                bads = int(np.sum(bad[loans].to_numpy(bool)))
                low, high = jeffreys_interval(count, bads)
                mean_pd = made["pd"][loans].mean()
                figures = {"mean_pd": mean_pd, "bad_rate": bads / count, "low": low, "high": high}
            yield Overrides(
                decision=decision, final=final, decisions=rows.sum(), loans=count, **figures
            )
