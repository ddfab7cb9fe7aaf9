"""The decisions that a model, or the whole policy that it heads, made in a period."""

import datetime
from collections.abc import Mapping, Sequence
from functools import cache

import pandas as pd
from sqlalchemy import Connection

from scoretrail.ledger.decisions.periods import first_number, first_of_last
from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import entries
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.monitoring.decided import Part, Scope, approvals_of, read_period
from scoretrail.pipeline.services.monitoring.references import References
from scoretrail.pipeline.services.monitoring.routing import Reference
from scoretrail.pipeline.services.monitoring.stability import Applicants
from scoretrail.pipeline.services.prediction import Predictor


def ranked_approvals(db: Connection, portfolio_id: str) -> list[Approval]:
    """The live one, and then the others from the newest."""
    live_id = approval_state(db).live_id(portfolio_id)
    return sorted(approvals_of(db, portfolio_id).values(), key=lambda a: a.id == live_id)[::-1]


def approval_to_watch(
    db: Connection, ranked: Sequence[Approval], model_id: str, end: datetime.datetime
) -> Approval | None:
    """The newest by the period's end under which the model decides, or else is a shadow."""
    naming = [each for each in ranked if each.routes_to(model_id)]
    naming = naming or [each for each in ranked if model_id in each.model_ids]
    for each in naming:
        anchor = entries.linked(db, Review, each.id).anchor
        if anchor is None or anchor.time <= end:
            return each
    return naming[-1] if naming else None


class Watch:
    """Each of its `routes` has the decisions of one part of the period."""

    def __init__(
        self,
        home: Home,
        portfolio: Portfolio,
        predictor: Predictor,
        approvals: Mapping[str, Approval],
        scope: Scope,
        last: int | None = None,
    ) -> None:
        """The scope's parts follow from its approval. `last` takes only so many of the newest."""
        self.approvals, self.approval, self.fewest = approvals, scope.current, scope.fewest
        self._references = References(home, self.approval, predictor)
        self.routes: Sequence[Route | None] = [None]
        parts = [Part(predictor.id)]
        if approval := self.approval:
            own = approval.routes_to(predictor.id)
            routes = own if own and predictor.id != approval.model_id else approval.rulebook.routes
            self.routes, parts = routes, [Part.of(approval.policy, route) for route in routes]
        first = first_number(home, portfolio.id, scope.start)
        if last:
            first = max(first, first_of_last(home, portfolio.id, {p.model_id for p in parts}, last))

        @cache
        def reader(part: int) -> Predictor:
            return self._references.of(self.routes[part], is_needed=False).predictor

        def read(part: int, inputs: Sequence[Mapping[str, str]]) -> Readings:
            return reader(part).readings(inputs)

        scope = scope._replace(parts=parts, first=first, read=read)
        self.period = read_period(home, portfolio, approvals, scope)

    def made(self, part: int) -> pd.DataFrame:
        return self.period.made[self.period.made["part"] == part]

    def readings(self, part: int) -> pd.DataFrame:
        return self.period.readings.get(part, pd.DataFrame())

    def applicants(self, part: int) -> tuple[Applicants, Reference]:
        """With what they are held against."""
        made = self.made(part)
        reference = self._references.of(self.routes[part], is_needed=bool(made["judged"].any()))
        return Applicants(reference.predictor, made, self.readings(part)), reference
