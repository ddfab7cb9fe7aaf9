"""Portfolios, their data profiles, their roll rates and their records."""

from functools import partial

from fastapi import Request, Response

from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import Paging, needs, parsed, router
from scoretrail.api.web import reports
from scoretrail.api.web.routing import CurrentCall, CurrentHome, paged
from scoretrail.ledger.decisions.listing import open_referrals
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.queries import lineage, lookup
from scoretrail.ledger.queries.verified_lineage import states_of
from scoretrail.ledger.queries.vintages import bad_rates
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.related import tables
from scoretrail.pipeline.services import catalogue, exploring
from scoretrail.pipeline.services.roll_rates import analysis

routes = router()


@routes.get("/portfolios/{id}", **needs("browse"))
def portfolio(request: Request, home: CurrentHome, id: str, window: Paging) -> Response:
    view = portfolios.show(home, id)
    live = by_portfolio(home)[view.portfolio_id]
    return page(
        request,
        "portfolio",
        portfolio=view,
        live=live,
        tables=tables.listing(home, id),
        states=states_of(home, [live.approval.model_id] if live.approval else []),
        referrals=open_referrals(home).get(view.portfolio_id, 0),
        batches=paged(window, partial(portfolios.batches, home, id)),
        window=window,
    )


@routes.get("/portfolios/{id}/bad-rate", **needs("browse"))
def bad_rate(request: Request, call: CurrentCall, id: str) -> Response:
    """For those who could count it themselves, from records that the API gives them."""
    if not call.user.may("read-records"):
        call.require("export")
    series, related = bad_rates(call.home, id), tables.listing(call.home, id)
    return page(request, "bad_rate", series=series, has_tables=bool(related))


@routes.get("/portfolios/{id}/profile", **needs("examine"))
def profile(request: Request, home: CurrentHome, id: str) -> Response:
    owner, figures = portfolios.show(home, id), None
    with Attempt() as attempt:
        figures = exploring.profile(
            home, id, parsed(exploring.ProfileRequest, request.query_params)
        )
    return page(request, "profile", attempt, portfolio=owner, figures=figures)


@routes.get("/portfolios/{id}/profile.html", **needs("examine"))
def profile_fully(request: Request, home: CurrentHome, id: str) -> Response:
    wanted = parsed(exploring.ProfileRequest, request.query_params)
    return reports.profile_report(exploring.profile(home, id, wanted))


@routes.get("/portfolios/{id}/roll-rates.html", **needs("examine"))
def roll_rates(request: Request, home: CurrentHome, id: str) -> Response:
    wanted = parsed(analysis.RollRequest, request.query_params)
    return reports.roll_rates_report(analysis.analyse(home, id, wanted))


@routes.get("/records/{id}", **needs("read-records"))
def record(request: Request, home: CurrentHome, id: str) -> Response:
    view = lookup.show(home, id)
    line, owner = lineage.lineage(home, view.uid), portfolios.show(home, view.portfolio)
    models = [catalogue.model(home, each) for each in line.models]
    used = {id: line.version_used(id) for id in line.models}
    return page(request, "record", record=view, models=models, used=used, portfolio=owner)
