"""Monitoring: a policy's decisions, segment by segment, against baselines and outcomes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.decisions.suspension import objections
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.maturity import TOO_YOUNG
from scoretrail.ledger.formats.moments import parse_period
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message, listed
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries
from scoretrail.pipeline.evaluation.disparity_figures import FOUR_FIFTHS, group_title
from scoretrail.pipeline.services.monitoring import assessment, rates, shadows, stability
from scoretrail.pipeline.services.monitoring.decided import (
    UNKNOWN,
    Period,
    Scope,
)
from scoretrail.pipeline.services.monitoring.figures import (
    GroupRates,
    Monitoring,
    SegmentMonitoring,
)
from scoretrail.pipeline.services.monitoring.outcomes import LoanOutcomes, loans_of, outcomes_of
from scoretrail.pipeline.services.monitoring.paired import ShadowComparison
from scoretrail.pipeline.services.monitoring.routing import Reference
from scoretrail.pipeline.services.monitoring.watch import Watch, approval_to_watch, ranked_approvals
from scoretrail.pipeline.services.prediction import Predictor

_WIDENED = (
    "Your role may not read single decisions, so these figures start at a fixed place and may "
    "cover more than the newest ones that you asked for."
)
_NONE_YET = "There is no decision yet."


def monitor(
    home: Home,
    name: str,
    model: str | None = None,
    since: str | None = None,
    until: str | None = None,
    *,
    last: int | None = None,
    fewest: int = 0,
    shadow_cutoff: float | None = None,
) -> Monitoring:
    """Over the decisions of one policy, by default the live one or the last that was.

    A `model` stands for its policy, or if it is a segment's, for the segments that it serves.
    With `last`, only among so many of the newest decisions.
    With `fewest`, each segment's decisions count only in fixed runs of that many.
    """
    start, end = parse_period(since, until)
    with home.database.reading() as db:
        portfolio = portfolios.get(db, name)
        ranked = ranked_approvals(db, portfolio.id)
    if model is None and not ranked:
        raise Conflict("No model of the portfolio has been approved, so none has made decisions.")
    predictor = Predictor.to_examine(home, model or ranked[0].model_id)
    if predictor.portfolio_id != portfolio.id:
        raise BadInput(f"The model is not one of {portfolio.name!r}.")
    with home.database.reading() as db:
        approval = approval_to_watch(db, ranked, predictor.id, end)
    approvals = {each.id: each for each in ranked}
    scope = Scope(current=approval, start=start, end=end, fewest=fewest)
    watch = Watch(home, portfolio, predictor, approvals, scope, last)
    period, report = watch.period, _Report(home, watch, shadows.SwapTerms(shadow_cutoff))
    if approval and approval.policy.segments:
        segments = [report.segment(n, route) for n, route in enumerate(watch.routes) if route]
        figures = report.overview(segments)
    else:
        figures = report.part(0, watch.routes[0])
    figures["alerts"] = (
        *_approval_alerts(home, portfolio, predictor.id),
        *figures["alerts"],
        *_group_alerts(figures["groups"]),
    )
    figures["cautions"] = (*figures["cautions"], *_on_scope(period))
    if fewest and last and len(period.made) > last:
        figures["cautions"] += (_WIDENED,)
    return Monitoring(
        **figures,
        portfolio=portfolio.name,
        model_id=predictor.id,
        review_id=approval.id if approval else None,
        rules=list(rates.rule_hits(period.made, approval.policy, approvals)) if approval else (),
    )


class _Report:
    """Its methods give the fields of a `Watched`."""

    def __init__(self, home: Home, watch: Watch, terms: shadows.SwapTerms) -> None:
        self._home, self._watch, self._period, self._terms = home, watch, watch.period, terms
        self._policy = watch.approval.policy if watch.approval else None
        self._shadowed = defaultdict[str, list[pd.DataFrame]](list)
        self._horizons: list[object] = []

    def segment(self, place: int, route: Route) -> SegmentMonitoring:
        return SegmentMonitoring(
            **self.part(place, route),
            name=route.segment.name if route.segment else None,
            model_id=route.model_id,
            cutoff=route.policy.cutoff,
        )

    def part(self, place: int, route: Route | None) -> dict[str, Any]:
        period, made = self._period, self._watch.made(place)
        applicants, reference = self._watch.applicants(place)
        predictor, shadow_ids = reference.predictor, self._policy.shadow if self._policy else ()
        (latest, score, features), shifts = applicants.latest(), applicants.shifts()
        now = [score, *features] if score else []
        loans = loans_of(self._home, predictor, made[made["judged"]], shadow_ids)
        policy = route.policy if route else None
        outcomes = outcomes_of(predictor, policy, loans, made[made["judged"]], period.protected)
        self._horizons.append(predictor.horizon)
        beside = {}
        for id in shadow_ids:
            beside[id] = shadows.with_outcomes(
                shadows.beside(made, self._watch.approvals, id), loans, id
            )
            self._shadowed[id].append(beside[id])
        return self._counts(made) | {
            "latest": latest,
            "score": score,
            "features": features,
            "trend": tuple(applicants.trend()),
            "months": tuple(applicants.months()),
            "shifts": shifts,
            "outcomes": outcomes.mature,
            "too_young": outcomes.too_young,
            "performance": outcomes.performance,
            "shadows": self._compared(beside, [predictor.horizon]),
            "alerts": (
                *assessment.alerts(now, outcomes.performance),
                *stability.earlier_shifts(shifts, now),
                *filter(None, [outcomes.overstatement]),
            ),
            "cautions": tuple(_cautions(made, latest, outcomes, reference)),
        }

    def overview(self, segments: Sequence[SegmentMonitoring]) -> dict[str, Any]:
        """Each model has a baseline of its own, so the whole has no stability or AUC."""
        made = self._period.made
        beside = {id: shadows.any_of(found) for id, found in self._shadowed.items()}
        cautions = [each.said(line) for each in segments for line in each.cautions]
        if erased := (made["part"] == UNKNOWN).sum():
            cautions.append(f"{erased:,} erased decisions are in the totals, but in no segment.")
        return self._counts(made) | {
            "segments": segments,
            "outcomes": sum(each.outcomes for each in segments),
            "too_young": sum(each.too_young for each in segments),
            "shadows": self._compared(beside, self._horizons),
            "alerts": tuple(each.said(line) for each in segments for line in each.alerts),
            "cautions": tuple(cautions) if len(made) else (_NONE_YET,),
        }

    def _counts(self, made: pd.DataFrame) -> dict[str, Any]:
        has_limits = self._policy and self._policy.requested
        return {
            "first": made["time"].min() if len(made) else None,
            "last": made["time"].max() if len(made) else None,
            "decisions": len(made),
            "erased": made["erased"].sum(),
            "rates": rates.shares(made),
            "knocked_out": (~made["judged"] & ~made["diverted"]).sum(),
            "while_retired": made["diverted"].sum(),
            "above_limit": made["above_limit"].sum() if has_limits else None,
            "groups": list(rates.groups(made, self._period.protected, self._watch.fewest)),
        }

    def _compared(
        self, beside: Mapping[str, pd.DataFrame], horizons: Sequence[object]
    ) -> list[ShadowComparison]:
        return [
            shadows.compared(
                id,
                rows,
                self._terms,
                is_other_default=any(shadows.predicts_other(self._home, id, h) for h in horizons),
            )
            for id, rows in beside.items()
        ]


def _cautions(
    made: pd.DataFrame, latest: int, outcomes: LoanOutcomes, reference: Reference
) -> Iterator[str]:
    if made.empty:
        yield _NONE_YET
        return
    if diverted := made["diverted"].sum():
        yield (
            f"{diverted:,} applicants came while its model was retired. Their PDs are another "
            "model's, so they count in the rates only."
        )
    yield from reference.cautions
    if latest < assessment.FEWEST_ROWS:
        yield f"Stability needs {assessment.FEWEST_ROWS} decisions, and there are {latest}."
    if outcomes.too_young:
        yield f"{outcomes.too_young:,} loans are {TOO_YOUNG}, and do not count toward performance."
    too_high = outcomes.overstatement or (
        outcomes.performance and outcomes.performance.overstatement
    )
    if too_high and (inference := reference.predictor.evaluation().inference):
        yield f"Reject inference raises the PDs above the booked risk. {inference.assumption}"
    yield from outcomes.doubts or assessment.cautions(outcomes.performance)


def _group_alerts(groups: Sequence[GroupRates]) -> Iterator[str]:
    low = [each for each in groups if each.ratio_high is not None and each.ratio_high < FOUR_FIFTHS]
    low.sort(key=lambda each: each.ratio_high or 0)
    if low:
        named = listed(f"{group_title(g.column, g.value)} ({g.approval_ratio:.2f})" for g in low)
        yield f"These are approved at clearly under four fifths of the highest rate: {named}."


def _on_scope(period: Period) -> Iterator[str]:
    if period.routed_otherwise:
        yield Message(
            "Another {count} decisions were made under policies with other segments, and are left "
            "out. To see an earlier policy, give {option.until} a time when it was live.",
            count=f"{period.routed_otherwise:,}",
        )


def _approval_alerts(home: Home, portfolio: portfolios.Portfolio, model_id: str) -> Sequence[str]:
    live = by_portfolio(home, [portfolio.id])[portfolio.id]
    approval = live.approval
    others = approval.policy.other_model_ids if approval and approval.policy else ()
    if approval and model_id in (approval.model_id, *others):
        return live.warnings
    with home.database.reading() as db:
        return objections(db, entries.linked(db, Model, model_id).manifest)
