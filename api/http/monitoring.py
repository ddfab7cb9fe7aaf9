"""Routes for monitoring and validation."""

from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import HTMLResponse

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.web import reports
from scoretrail.api.web.problems import worded_for
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.records.period import Period
from scoretrail.pipeline.services.monitoring.figures import Monitoring, ValidationView

routes = router("Monitoring")


Last = Annotated[int | None, Query(ge=1, lt=2**31, description="Only so many newest decisions.")]


class ValidationRequest(Period):
    all_vintages: bool = False
    """Also take the outcomes of young vintages."""


@routes.get("/portfolios/{portfolio}/monitoring", **needs("examine"))
def monitoring(
    request: Request,
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    model: str | None = None,
    since: str | None = None,
    until: str | None = None,
    last: Last = None,
) -> Monitoring:
    """Stability, rates, groups and performance of the live model's decisions, or of `model`'s."""
    return worded_for(request, reports.monitoring(home, user, portfolio, model, since, until, last))


@routes.get(
    "/portfolios/{portfolio}/monitoring/report", response_class=HTMLResponse, **needs("examine")
)
def monitoring_report(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    model: str | None = None,
    since: str | None = None,
    until: str | None = None,
    last: Last = None,
) -> HTMLResponse:
    """The same, as a page."""
    figures = reports.monitoring(home, user, portfolio, model, since, until, last)
    return reports.monitoring_report(figures)


@routes.post("/models/{id}/validations", status_code=201, **needs("validate"))
def validate(
    home: CurrentHome, user: Caller, id: Id, body: ValidationRequest = ValidationRequest()
) -> ValidationView:
    """Test a model, beside the live one, on records that neither was trained on."""
    from scoretrail.pipeline.services.monitoring import validation

    return validation.validate(home, id, body, user.name, all_vintages=body.all_vintages)


@routes.get("/validations/{id}", **needs("examine"))
def show_validation(home: CurrentHome, id: Id) -> ValidationView:
    from scoretrail.pipeline.services.monitoring import validation

    return validation.show(home, id)
