"""Reports, as the HTTP API and the console both give them."""

from fastapi.responses import HTMLResponse

from scoretrail.ledger.home import Home
from scoretrail.pipeline.exploration.figures import DataProfile
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.monitoring.figures import Monitoring
from scoretrail.pipeline.services.roll_rates.figures import RollRates
from scoretrail.pipeline.services.validation.pack_figures import Pack

# A report has styles and plots of its own, and may load or run nothing.
_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


def as_page(html: str | bytes) -> HTMLResponse:
    return HTMLResponse(html, headers=_HEADERS)


def model_report(home: Home, model: str) -> HTMLResponse:
    return as_page(catalogue.report(home, model).page)


def monitoring_report(figures: Monitoring) -> HTMLResponse:
    from scoretrail.pipeline.services.monitoring import page

    return as_page(page.render(figures))


def validation_report(pack: Pack) -> HTMLResponse:
    from scoretrail.pipeline.services.validation import page

    return as_page(page.render(pack))


def profile_report(profile: DataProfile) -> HTMLResponse:
    from scoretrail.pipeline.exploration import page

    return as_page(page.render(profile))


def roll_rates_report(figures: RollRates) -> HTMLResponse:
    from scoretrail.pipeline.services.roll_rates import page

    return as_page(page.render(figures))
