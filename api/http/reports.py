"""Routes for the pages that a person reads or files."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import HTMLResponse

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.operations.exploring import profile, roll_rates
from scoretrail.api.operations.monitoring import (
    MonitoringRequest,
    alternatives,
    monitoring,
    validation_pack,
)
from scoretrail.api.web import reports
from scoretrail.api.web.routing import CurrentCall, CurrentHome
from scoretrail.pipeline.services.alternatives.figures import AlternativesRequest
from scoretrail.pipeline.services.exploring import ProfileRequest
from scoretrail.pipeline.services.roll_rates.analysis import RollRequest

routes = router("Reports")


@routes.get("/models/{id}/report", response_class=HTMLResponse, **needs("examine"))
def report(home: CurrentHome, id: Id) -> HTMLResponse:
    """The validation report whose hash is on chain."""
    return reports.model_report(home, id)


@routes.get(
    "/portfolios/{portfolio}/profile/report", response_class=HTMLResponse, **needs("examine")
)
def profile_report(
    call: CurrentCall, portfolio: PortfolioName, request: Annotated[ProfileRequest, Query()]
) -> HTMLResponse:
    """The data profile, as a page."""
    return reports.profile_report(profile(call, portfolio, request))


@routes.get(
    "/portfolios/{portfolio}/monitoring/report", response_class=HTMLResponse, **needs("examine")
)
def monitoring_report(
    call: CurrentCall, portfolio: PortfolioName, request: Annotated[MonitoringRequest, Query()]
) -> HTMLResponse:
    """The monitoring figures, as a page."""
    return reports.monitoring_report(monitoring(call, portfolio, request))


@routes.get("/models/{id}/alternatives/report", response_class=HTMLResponse, **needs("validate"))
def alternatives_report(
    call: CurrentCall, id: Id, request: Annotated[AlternativesRequest, Query()]
) -> HTMLResponse:
    """A search for a less discriminatory model, as a page."""
    from scoretrail.pipeline.services.alternatives import page

    return reports.as_page(page.render(alternatives(call, id, request)))


@routes.get("/validations/{id}/pack/report", response_class=HTMLResponse, **needs("examine"))
def validation_report(call: CurrentCall, id: Id) -> HTMLResponse:
    """A validation's pack, as a page."""
    return reports.validation_report(validation_pack(call, id))


@routes.get(
    "/portfolios/{portfolio}/roll-rates/report", response_class=HTMLResponse, **needs("examine")
)
def roll_rates_report(
    call: CurrentCall, portfolio: PortfolioName, request: Annotated[RollRequest, Query()]
) -> HTMLResponse:
    """The roll rates and vintage curves, as a page."""
    return reports.roll_rates_report(roll_rates(call, portfolio, request))
