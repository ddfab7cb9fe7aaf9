"""Routes for training jobs and their runs."""

from functools import partial
from typing import Annotated

from fastapi import Body, Request, Response

from scoretrail.api.http.routing import Id, Paging, PortfolioName, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.problems import worded_for
from scoretrail.api.web.routing import Caller, CurrentHome, Page, paged
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import Job, JobState, TrainingRequest
from scoretrail.pipeline.services.training.recalibrating import RecalibrationRequest, recalibrate
from scoretrail.pipeline.services.training.requests import request_of

routes = router("Training")


@routes.post("/portfolios/{portfolio}/jobs", status_code=202, **needs("train"))
def start_job(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    response: Response,
    body: Annotated[TrainingRequest | None, Body(examples=[{"effort": "quick", "seed": 0}])] = None,
) -> Job:
    """Queue a training job. Poll its `Location` until it has a `model_id` or an `error`."""
    job = jobs.submit(home, portfolio, body or TrainingRequest(), user.name)
    response.headers["Location"] = f"/v1/jobs/{job.job_id}"
    return job


@routes.get("/models/{id}/settings", **needs("examine"))
def model_settings(home: CurrentHome, id: Id, bins: bool = False) -> TrainingRequest:
    """The body that trains a model again. With `bins`, it sets a scorecard's bins by hand."""
    return request_of(home, id, with_bins=bins)


@routes.post("/models/{id}/recalibrations", status_code=201, **needs("train"))
def recalibrate_model(
    home: CurrentHome, user: Caller, id: Id, body: RecalibrationRequest = RecalibrationRequest()
) -> catalogue.ModelDetail:
    """Make a model with the same ranking, whose PDs fit later outcomes or a stated rate."""
    return catalogue.model(home, recalibrate(home, id, body, user.name))


@routes.get("/jobs", **needs("browse", narrows=True))
def list_jobs(
    request: Request, home: CurrentHome, user: Caller, window: Paging, state: JobState | None = None
) -> Page[Job]:
    """Newest first."""
    page = paged(window, partial(jobs.listing, home, state, among=user.portfolio_ids))
    return worded_for(request, page)


@routes.get("/jobs/{id}", **needs("browse"))
def show_job(request: Request, home: CurrentHome, id: Id) -> Job:
    """A job's state, stage, progress and best score."""
    return worded_for(request, jobs.show(home, id))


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
