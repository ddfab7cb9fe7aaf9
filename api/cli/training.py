"""The `train` and `recalibrate` commands, and those on `runs` and `jobs`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import OptionsOf, command, group
from scoretrail.api.cli.models import show_model
from scoretrail.api.cli.output import Output, place, short
from scoretrail.api.cli.session import Session
from scoretrail.api.operations import models, training
from scoretrail.api.operations.portfolios import InPortfolio
from scoretrail.ledger.home import Home
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.catalogue import ModelDetail, RunDetail
from scoretrail.pipeline.services.training.job import Job, TrainingRequest
from scoretrail.pipeline.services.training.requests import (
    RecalibrationRequest,
    Steering,
    from_toml,
    request_from,
)

if TYPE_CHECKING:
    from scoretrail.api.remote import Remote

app, _runs, _jobs = group(), group(), group()
app.add_typer(_runs, name="runs")
app.add_typer(_jobs, name="jobs")


@command(app, "train", remote=True)
def train(
    session: Session,
    portfolio: o.Portfolio,
    options: Annotated[dict[str, Any], OptionsOf(TrainingRequest)],
    steering: Steering,
    settings: Annotated[Path | None, o.option("FILE", "As TOML. See `models settings`.")] = None,
) -> None:
    """An option takes precedence over the settings file."""
    from_file = from_toml(session.read_text(settings), str(settings)) if settings else {}
    request = request_from(from_file, options, steering.model_dump(exclude_unset=True))
    session.answer(
        train_on(session, session.server or session.home, portfolio, request), show_model
    )


def train_on(
    session: Session, place: "Home | Remote", portfolio: str, request: TrainingRequest
) -> ModelDetail:
    with session.output.bar() as bar:

        def watch(job: Job) -> None:
            best = "" if job.best is None else f"best {job.best:.4f}"
            bar.show(job.stage or "", job.done or 0, job.total, best, job.time_left)

        if not isinstance(place, Home):
            return place.run(models.show_model, place.train(portfolio, request, watch))
        from scoretrail.pipeline.services.training import runs

        return catalogue.model(place, runs.train(place, portfolio, request, session.user, watch))


@command(app, "recalibrate", remote=True)
def recalibrate(session: Session, model: o.ModelId, request: RecalibrationRequest) -> None:
    """It makes a new model, with the same ranking."""
    session.answer(session.run(training.recalibrate_model, model, request), show_model)


@command(_runs, "list", remote=True)
def list_runs(session: Session, request: InPortfolio) -> None:
    """List the runs."""
    runs = session.run(training.list_runs, request).read()
    session.answer(
        {"runs": runs},
        lambda output, _: output.table(
            ["Run", "Portfolio", "Recipe", "Effort", "By", "State", "Model or error"],
            [
                (
                    *(short(r.run_id), r.portfolio, r.recipe, r.effort, r.by, r.shown_state),
                    r.error or short(r.model_id),
                )
                for r in runs
            ],
            empty="There is no run yet. `scoretrail train` starts one.",
        ),
    )


@command(_runs, "show", remote=True)
def show_run(session: Session, run: Annotated[str, o.argument("RUN")]) -> None:
    """Show a run's settings and trials."""
    session.answer(session.run(training.show_run, run), _show_run)


@command(_jobs, "list", remote=True)
def list_jobs(session: Session, request: training.JobFilter) -> None:
    """List the jobs, newest first."""
    found = session.run(training.list_jobs, request).read()
    session.answer({"jobs": found}, lambda output, _: _show_jobs(output, found))


@command(_jobs, "cancel", remote=True)
def cancel(session: Session, job: Annotated[str, o.argument("JOB|RUN")]) -> None:
    """Cancel a job. Its run ends on the chain as failed."""
    cancelled = session.run(training.cancel_job, job)
    session.answer(cancelled, lambda output, _: _show_jobs(output, [cancelled]))


def _show_jobs(output: Output, jobs: Sequence[Job]) -> None:
    output.table(
        ["Job", "Created", "By", "State", "Run", "Stage or error"],
        [
            (short(j.job_id), j.created, j.by, j.state, short(j.run_id), j.error or j.stage)
            for j in jobs
        ],
        empty="There is no job yet.",
    )


def _show_run(output: Output, run: RunDetail) -> None:
    output.facts(
        {
            "Run": run.run_id,
            "State": run.shown_state,
            "Error": run.error,
            "Model": run.model_id,
            "Snapshot": f"{run.snapshot_id} ({run.rows:,} records of {run.portfolio})",
            "Recipe": f"{run.recipe}, {run.effort} effort, seed {run.seed}",
            "Started": f"by {run.by}, {place(run.started)}",
            "Ended": run.ended and place(run.ended),
            "Settings": ", ".join(f"{name}={value}" for name, value in run.settings.items()),
            "Libraries": ", ".join(f"{name} {number}" for name, number in run.libraries.items()),
        }
    )
    scores: dict[str, list[float | None]] = {}
    for trial in run.trials:
        scores.setdefault(trial.stage, []).append(trial.score)
    rows = []
    for stage, tried in scores.items():
        passed = [score for score in tried if score is not None]
        rows.append((stage, len(tried), len(tried) - len(passed), max(passed, default=None)))
    output.say()
    output.table(["Search", "Trials", "Failed", "Best score"], rows)
