"""Starting, watching and cancelling runs."""

from contextlib import suppress
from functools import partial

from fastapi import Request, Response

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Fields, Paging, needs, parsed, redirect, router
from scoretrail.api.web import access
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.ledger.errors import NotFound
from scoretrail.ledger.records import portfolios
from scoretrail.pipeline.automl.plan import RECIPES
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import job, jobs

routes = router()


@routes.get("/runs", **needs("browse", narrows=True))
def list_runs(request: Request, home: CurrentHome, user: Caller, window: Paging) -> Response:
    return page(
        request,
        "runs",
        jobs=paged(window, partial(jobs.listing, home, None, among=user.portfolio_ids)),
        window=window,
        portfolios=portfolios.listing(home, among=user.portfolio_ids),
        recipes=RECIPES,
    )


@routes.post("/runs", **needs("train", narrows=True))
def start_run(home: CurrentHome, user: Caller, fields: Fields) -> Response:
    access.require_portfolio(home, user, name := str(fields.get("portfolio", "")))
    queued = jobs.submit(home, name, parsed(job.TrainingRequest, fields), user.name)
    return redirect(f"/runs/{queued.job_id}")


@routes.get("/runs/{id}", **needs("browse"))
def watch_run(request: Request, home: CurrentHome, id: str) -> Response:
    """A queued job has no run yet, and a run whose job was tried again has no job."""
    watched, run = None, None
    try:
        watched = jobs.show(home, id)
    except NotFound:
        run = catalogue.run(home, id)
    if watched and watched.run_id:
        with suppress(NotFound):  # It ended before the run was committed.
            run = catalogue.run(home, watched.run_id)
    owner = portfolios.show(home, watched.portfolio_id if watched else run.portfolio if run else "")
    return page(request, "run", job=watched, run=run, portfolio=owner)


@routes.post("/runs/{id}/cancel", **needs("train"))
def cancel_run(home: CurrentHome, user: Caller, id: str) -> Response:
    return redirect(f"/runs/{jobs.cancel(home, id, user.name).job_id}")
