"""Models: their figures, approvals, reports and monitoring, and several side by side."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Paging, needs, router
from scoretrail.api.web import access, reports
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.pipeline.services import catalogue

routes = router()
MAX_COMPARED = 6
LATEST = 1000
"""The decisions that the monitoring page reads, unless it is asked for all."""


def about(home: Home, id: str) -> dict[str, Any]:
    """What heads each of a model's pages."""
    model = catalogue.model(home, id)
    portfolio = portfolios.show(home, model.portfolio)
    return {
        "model": model,
        "portfolio": portfolio,
        "live": by_portfolio(home)[portfolio.portfolio_id],
    }


@routes.get("/models", **needs("browse", narrows=True))
def list_models(request: Request, home: CurrentHome, user: Caller, window: Paging) -> Response:
    models = paged(window, partial(catalogue.models, home, None, among=user.portfolio_ids))
    states = {
        each.approval.model_id: each.state for each in by_portfolio(home).values() if each.approval
    }
    return page(request, "models", models=models, window=window, states=states)


@routes.get("/comparison", **needs("browse", narrows=True))
def compare(
    request: Request,
    home: CurrentHome,
    user: Caller,
    model: Annotated[tuple[str, ...], Query()] = (),
) -> Response:
    if not 2 <= len(model) <= MAX_COMPARED:
        raise BadInput(f"Choose 2 to {MAX_COMPARED} models to compare.")
    for id in model:
        access.require_subject(home, user, id)
    return page(request, "comparison", models=[catalogue.model(home, id) for id in model])


@routes.get("/models/{id}", **needs("browse"))
def show_model(request: Request, home: CurrentHome, id: str) -> Response:
    return page(request, "model", **about(home, id))


@routes.get("/models/{id}/report", **needs("examine"))
def framed_report(request: Request, home: CurrentHome, id: str) -> Response:
    reports.model_report(home, id)  # A failure is told here, and not inside the frame.
    return page(request, "report", **about(home, id))


@routes.get("/models/{id}/report.html", **needs("examine"))
def report(home: CurrentHome, id: str) -> Response:
    """The bytes whose hash is on chain, in a sandbox."""
    return reports.model_report(home, id)


@routes.get("/models/{id}/monitoring", **needs("examine"))
def monitor(
    request: Request, home: CurrentHome, user: Caller, id: str, whole: bool = False
) -> Response:
    values, last = about(home, id), None if whole else LATEST
    figures = reports.monitoring(home, user, values["portfolio"].portfolio_id, id, last=last)
    return page(request, "monitoring", figures=figures, last=last, **values)


@routes.get("/models/{id}/monitoring.html", **needs("examine"))
def monitor_fully(home: CurrentHome, user: Caller, id: str) -> Response:
    figures = reports.monitoring(home, user, catalogue.model(home, id).portfolio, id)
    return reports.monitoring_report(figures)
