"""Routes for a portfolio's data profile."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import HTMLResponse

from scoretrail.api.http.routing import PortfolioName, needs, router
from scoretrail.api.web import reports
from scoretrail.api.web.problems import worded_for
from scoretrail.api.web.routing import CurrentHome
from scoretrail.pipeline.exploration.figures import DataProfile
from scoretrail.pipeline.services import exploring

routes = router("Exploring")
Chosen = Annotated[exploring.ProfileRequest, Query()]


@routes.get("/portfolios/{portfolio}/profile", **needs("examine"))
def profile(
    request: Request, home: CurrentHome, portfolio: PortfolioName, chosen: Chosen
) -> DataProfile:
    """Each column's bins, information value and stability, with correlations and vintages."""
    return worded_for(request, exploring.profile(home, portfolio, chosen))


@routes.get(
    "/portfolios/{portfolio}/profile/report", response_class=HTMLResponse, **needs("examine")
)
def profile_report(home: CurrentHome, portfolio: PortfolioName, chosen: Chosen) -> HTMLResponse:
    """The same, as a page."""
    return reports.profile_report(exploring.profile(home, portfolio, chosen))
