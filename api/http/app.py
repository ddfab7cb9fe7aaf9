"""The HTTP application."""

from importlib.metadata import version
from typing import Literal

from fastapi import FastAPI

from scoretrail.api.http import (
    approving,
    auditing,
    deciding,
    imports,
    models,
    monitoring,
    portfolios,
    problems,
    records,
    training,
)
from scoretrail.api.http.gate import Gate
from scoretrail.api.settings import Settings
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.pipeline.decisions.desk import Desk


class Health(Frozen):
    status: Literal["ok"] = "ok"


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
    app.state.home, app.state.desk = home, Desk(home)
    app.add_middleware(Gate, home=home, settings=settings)
    problems.install(app)
    for module in (
        portfolios,
        imports,
        records,
        training,
        models,
        approving,
        deciding,
        monitoring,
        auditing,
    ):
        app.include_router(module.routes)

    @app.get("/healthz", tags=["Service"])
    async def health() -> Health:
        """The process is up. Needs no token."""
        return Health()

    return app
