"""Training jobs, their runs, and recalibrations."""

from functools import partial

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Listing, operation
from scoretrail.api.operations.portfolios import InPortfolio
from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import Job, JobState, TrainingRequest
from scoretrail.pipeline.services.training.requests import RecalibrationRequest, request_of


class SettingsRequest(Frozen):
    bins: bool = False
    """Add a scorecard's bins, to edit by hand."""


class JobFilter(Frozen):
    state: JobState | None = None
    """Only the jobs in this state."""


@operation("POST", "/portfolios/{portfolio}/jobs", "train", status=202)
def start_job(call: Call, portfolio: str, request: TrainingRequest) -> Job:
    """Queue a training job. Poll its `Location` until it has a `model_id` or an `error`."""
    return jobs.submit(call.home, portfolio, request, call.user.name)


@operation("POST", "/models/{id}/reproductions", "examine", "writes", status=202)
def reproduce(call: Call, id: str) -> Job:
    """Queue a job that trains the model again. It ends with a `reproduction`."""
    return jobs.submit_reproduction(call.home, id, call.user.name)


@operation("GET", "/models/{id}/settings", "examine")
def model_settings(call: Call, id: str, request: SettingsRequest) -> TrainingRequest:
    """The body that trains a model again."""
    return request_of(call.home, id, with_bins=request.bins)


@operation("POST", "/models/{id}/recalibrations", "train", status=201)
def recalibrate_model(call: Call, id: str, request: RecalibrationRequest) -> catalogue.ModelDetail:
    """Make a model with the same ranking, whose PDs fit later outcomes or a stated rate."""
    from scoretrail.pipeline.services.training.recalibration import recalibrate

    return catalogue.model(call.home, recalibrate(call.home, id, request, call.user.name))


@operation("GET", "/jobs", "browse", narrows=True)
def list_jobs(call: Call, request: JobFilter) -> Listing[Job]:
    """Newest first."""
    jobs.reap(call.home)
    return Listing(partial(jobs.listing, call.home, request.state, among=call.user.portfolio_ids))


@operation("GET", "/jobs/{id}", "browse")
def show_job(call: Call, id: str) -> Job:
    """A job's state, stage, progress and best score."""
    return jobs.show(call.home, id)


@operation("POST", "/jobs/{id}/cancel", "train")
def cancel_job(call: Call, id: str) -> Job:
    """Stop a job. Its run ends on chain as failed."""
    return jobs.cancel(call.home, id, call.user.name)


@operation("GET", "/runs", "browse", narrows=True)
def list_runs(call: Call, request: InPortfolio) -> Listing[catalogue.RunView]:
    """Oldest first, with those that failed."""
    name, among = request.checked(call), call.user.portfolio_ids
    return Listing(partial(catalogue.runs, call.home, name, among=among))


@operation("GET", "/runs/{id}", "browse")
def show_run(call: Call, id: str) -> catalogue.RunDetail:
    """A run with every trial so far, failed ones too."""
    return catalogue.run(call.home, id)
