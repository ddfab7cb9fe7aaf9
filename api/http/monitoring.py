"""Routes for monitoring and validation."""

from fastapi.responses import HTMLResponse

from scoretrail.api.http import access
from scoretrail.api.http.downloads import REPORT_HEADERS
from scoretrail.api.http.routing import Caller, CurrentHome, Id, PortfolioName, needs, router
from scoretrail.ledger.records.period import Period
from scoretrail.pipeline.monitoring.figures import Monitoring, ValidationView

routes = router("Monitoring")


@routes.get("/portfolios/{portfolio}/monitoring", **needs("examine"))
def monitoring(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    model: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Monitoring:
    """Stability, rates, groups and performance of the live model's decisions, or of `model`'s."""
    from scoretrail.pipeline.monitoring import monitor

    if model:
        access.require_subject(home, user, model)
    fewest = 0 if user.may("read-decisions") else monitor.FEWEST
    return monitor.monitor(home, portfolio, model, since, until, fewest=fewest)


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
) -> HTMLResponse:
    """The same, as a page."""
    from scoretrail.pipeline.monitoring import page

    result = monitoring(home, user, portfolio, model, since, until)
    return HTMLResponse(page.render(result), headers=REPORT_HEADERS)


@routes.post("/models/{id}/validations", status_code=201, **needs("validate"))
def validate(home: CurrentHome, user: Caller, id: Id, body: Period = Period()) -> ValidationView:
    """Test a model, beside the live one, on records that neither was trained on."""
    from scoretrail.pipeline.monitoring import validation

    return validation.validate(home, id, body, user.name)


@routes.get("/validations/{id}", **needs("examine"))
def show_validation(home: CurrentHome, id: Id) -> ValidationView:
    from scoretrail.pipeline.monitoring import validation

    return validation.show(home, id)
