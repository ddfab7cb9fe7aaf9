"""Routes for training jobs and their runs."""

from functools import partial
from typing import Annotated

from fastapi import Body, Response

from scoretrail.api.http import access
from scoretrail.api.http.routing import (
    Caller,
    CurrentHome,
    Id,
    Page,
    Paging,
    PortfolioName,
    needs,
    paged,
    router,
)
from scoretrail.pipeline.ledgered import catalogue, jobs
from scoretrail.pipeline.ledgered.job import Job, Request, State

routes = router("Training")


@routes.post("/portfolios/{portfolio}/jobs", status_code=202, **needs("train"))
def start_job(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    response: Response,
    body: Annotated[Request | None, Body(examples=[{"effort": "quick", "seed": 0}])] = None,
) -> Job:
    """Queue a training job. Poll its `Location` until it has a `model_id` or an `error`."""
    job = jobs.submit(home, portfolio, body or Request(), user.name)
    response.headers["Location"] = f"/v1/jobs/{job.job_id}"
    return job


@routes.get("/jobs", **needs("browse", narrows=True))
def list_jobs(
    home: CurrentHome, user: Caller, window: Paging, state: State | None = None
) -> Page[Job]:
    """Newest first."""
    return paged(window, partial(jobs.listing, home, state, among=user.portfolio_ids))


@routes.get("/jobs/{id}", **needs("browse"))
def show_job(home: CurrentHome, id: Id) -> Job:
    """A job's state, stage, progress and best score."""
    return jobs.show(home, id)


@routes.post("/jobs/{id}/cancel", **needs("train"))
def cancel_job(home: CurrentHome, user: Caller, id: Id) -> Job:
    """Stop a job. Its run ends on chain as failed."""
    return jobs.cancel(home, id, user.name)


@routes.get("/runs", **needs("browse", narrows=True))
def list_runs(
    home: CurrentHome, user: Caller, window: Paging, portfolio: str | None = None
) -> Page[catalogue.RunView]:
    if portfolio:
        access.require_portfolio(home, user, portfolio)
    return paged(window, partial(catalogue.runs, home, portfolio, among=user.portfolio_ids))


@routes.get("/runs/{id}", **needs("browse"))
def show_run(home: CurrentHome, id: Id) -> catalogue.RunDetail:
    """A run with every trial so far, failed ones too."""
    return catalogue.run(home, id)
