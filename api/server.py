"""Builds the application from the HTTP API and the console, and serves it with a worker.

Routes import the learners inside their bodies, so that a server starts without them.
"""

import gc
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from scoretrail.api import operations
from scoretrail.api.console import site
from scoretrail.api.http import (
    auditing,
    deciding,
    evidence,
    imports,
    predicting,
    reconciling,
    reports,
    service,
    trials,
)
from scoretrail.api.http.derived import routes_of
from scoretrail.api.http.routing import SECURITY_SCHEMES
from scoretrail.api.logs import start_logging
from scoretrail.api.settings import Settings
from scoretrail.api.web import problems
from scoretrail.api.web.authentication import Authentication
from scoretrail.api.web.batching import Batches
from scoretrail.api.web.listening import Listener
from scoretrail.api.web.telemetry import Observer, Telemetry
from scoretrail.api.worker import background
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.home import Home
from scoretrail.ledger.request_batcher import RequestBatcher
from scoretrail.pipeline.services.deciding.decision_service import DecisionService

_ROUTES = (
    # Routes are tried in this order, and the first two are asked for most.
    *(module.routes for module in (deciding, imports)),
    *(routes_of(import_module(f"{operations.__name__}.{name}")) for name in operations.__all__),
    *(module.routes for module in (predicting, trials, reports, reconciling)),
    *(module.routes for module in (auditing, evidence, service)),
    service.probes,
)
_LINGER_SECONDS = 0.012
"""A batch of decisions costs much the same at any size. Without this wait, 8 clients settle into
two batches of 4 that compete for the GIL, and a decision takes half as much CPU again."""


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = SECURITY_SCHEMES
        return document


def create_app(home: Home, settings: Settings, owner: User | None = None) -> FastAPI:
    # FastAPI silences this while it builds a validator, but ours are built when first used.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = _Application(
        title="scoretrail",
        summary="Credit scoring whose data and models an auditor can verify",
        version=version("scoretrail"),
        # FastAPI's documentation pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.home, app.state.telemetry = home, Telemetry(home)
    app.state.decision_service, app.state.batchers = (
        DecisionService(home),
        defaultdict(partial(RequestBatcher, settings.max_queue_seconds)),
    )
    app.state.decision_batches = Batches(
        app.state.decision_service.decide_together, _LINGER_SECONDS
    )
    app.state.settings = settings
    app.add_middleware(Authentication, home=home, settings=settings, owner=owner)
    app.add_middleware(Observer, telemetry=app.state.telemetry)
    problems.install(app)
    for routes in _ROUTES:
        app.include_router(routes)
    site.install(app)
    return app


def serve(
    home: Home,
    settings: Settings,
    host: str,
    port: int,
    ready: Callable[[str], None],
    *,
    with_worker: bool,
) -> None:
    """Serve until interrupted. `ready` hears the address once connections are taken."""
    listener = Listener(host, port)
    start_logging()
    home.registry  # noqa: B018 (starts the embedded chain before the first request)
    app = create_app(home, settings)
    app.state.decision_service.load_live_models()
    gc.freeze()  # What is loaded stays, and no request should wait while it is looked over.
    gc.set_threshold(50_000)
    with background(home, app.state.decision_service.load_live_models, with_jobs=with_worker):
        listener.serve(app, ready)
