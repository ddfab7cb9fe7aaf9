"""The HTTP application.

Routes import the learners inside their bodies, so that a server starts without them.
"""

from collections import defaultdict
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI

from scoretrail.api.console import site
from scoretrail.api.http import (
    approving,
    auditing,
    deciding,
    evidence,
    imports,
    models,
    monitoring,
    portfolios,
    problems,
    records,
    service,
    training,
)
from scoretrail.api.http.gate import Gate
from scoretrail.api.http.telemetry import Observer, Telemetry
from scoretrail.api.settings import Settings
from scoretrail.ledger.home import Home
from scoretrail.ledger.pool import Pool
from scoretrail.pipeline.decisions.desk import Desk

_ROUTES = (
    portfolios,
    imports,
    records,
    training,
    models,
    approving,
    deciding,
    monitoring,
    auditing,
    evidence,
    service,
)


def create_app(home: Home, settings: Settings) -> FastAPI:
    app = FastAPI(
        title="scoretrail",
        summary="Credit scoring whose data and models an auditor can verify",
        version=version("scoretrail"),
        # FastAPI's documentation pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.home, app.state.telemetry = home, Telemetry(home)
    app.state.desk, app.state.pools = (
        Desk(home),
        defaultdict(partial(Pool, settings.max_queue_seconds)),
    )
    app.state.settings = settings
    app.add_middleware(Gate, home=home, settings=settings)
    app.add_middleware(Observer, telemetry=app.state.telemetry)
    problems.install(app)
    for module in _ROUTES:
        app.include_router(module.routes)
    app.include_router(service.probes)
    site.install(app, home)
    return app
