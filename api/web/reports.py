"""Reports, as the HTTP API and the console both give them."""

from fastapi.responses import HTMLResponse

from scoretrail.api.web import access
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.home import Home
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.monitoring.figures import Monitoring

# A report has styles and plots of its own, and may load or run nothing.
_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


def model_report(home: Home, model: str) -> HTMLResponse:
    return HTMLResponse(catalogue.report(home, model).page, headers=_HEADERS)


def monitoring(
    home: Home,
    user: User,
    portfolio: str,
    model: str | None,
    since: str | None = None,
    until: str | None = None,
    last: int | None = None,
) -> Monitoring:
    from scoretrail.pipeline.services.monitoring import monitor

    if model:
        access.require_subject(home, user, model)
    fewest = 0 if user.may("read-decisions") else monitor.FEWEST
    return monitor.monitor(home, portfolio, model, since, until, last=last, fewest=fewest)


def monitoring_report(figures: Monitoring) -> HTMLResponse:
    from scoretrail.pipeline.services.monitoring import page

    return HTMLResponse(page.render(figures), headers=_HEADERS)
