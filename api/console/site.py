"""Puts the console into the application."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from scoretrail.api.console import (
    activity,
    applicants,
    approving,
    auditing,
    committee,
    decisions,
    erasing,
    lineage,
    models,
    overview,
    pages,
    portfolios,
    rows,
    runs,
    searching,
    sign_in,
    uploads,
)
from scoretrail.api.web import problems

MODULES = (
    *(sign_in, overview, searching, portfolios, uploads, rows, erasing, runs, models),
    *(committee, approving, decisions, applicants, lineage, auditing, activity),
)


def install(app: FastAPI) -> None:
    for module in MODULES:
        app.include_router(module.routes)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.add_exception_handler(404, _missing)


def _missing(request: Request, error: Exception) -> Response:
    wants_page = "text/html" in request.headers.get("accept", "")
    if wants_page and not request.url.path.startswith("/v1/"):
        return pages.failure(request, error)
    return problems.answer(request, error)
