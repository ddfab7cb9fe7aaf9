"""The `train` and `recalibrate` commands, and those on `runs` and `jobs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.models import show_model
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.home import Home
    from scoretrail.pipeline.services.catalogue import ModelDetail, RunDetail
    from scoretrail.pipeline.services.training.job import Job, TrainingRequest

app = group()
_runs, _jobs = (
    group("List and show runs, failed ones too."),
    group("List and cancel training jobs."),
)
app.add_typer(_runs, name="runs")
app.add_typer(_jobs, name="jobs")
Effort = Literal["quick", "standard", "paper"]


@command(app, "train")
def train(
    session: Session,
    portfolio: o.Portfolio,
    recipe: Annotated[
        str | None, o.option("NAME", "auto (the default), scorecard, own, or a paper's.")
    ] = None,
    effort: Annotated[
        Effort | None, o.option("SIZE", "quick, standard (the default) or paper.")
    ] = None,
    seed: Annotated[int | None, o.option("N", "The same seed gives the same model.")] = None,
    settings: Annotated[Path | None, o.option("FILE", "As TOML. See `models settings`.")] = None,
    exclude: Annotated[o.Texts, o.option("COLUMN", "Leave it out of this run. Repeatable.")] = None,
    force: Annotated[o.Texts, o.option("COLUMN", "Keep it in the model. Repeatable.")] = None,
    direction: Annotated[
        o.Texts, o.option("COLUMN=WAY", "rising, falling or free. Repeatable.")
    ] = None,
    weight: Annotated[str | None, o.option("COLUMN", "The loans that each row stands for.")] = None,
    learner: Annotated[
        str | None, o.option("NAME", "Your own, such as lightgbm or xgboost.")
    ] = None,
    window: Annotated[int | None, o.option("MONTHS", "Bad means: within this time.")] = None,
    outcome_date: Annotated[str | None, o.option("COLUMN", "Dates defaults, for --window.")] = None,
    all_vintages: o.AllVintages = False,
    *,
    period: o.PeriodOptions,
) -> None:
    """Train a model on verified records, and commit its provenance."""
    from scoretrail.pipeline.services.training.requests import request_from

    ways = {name: way for name, _, way in (each.rpartition("=") for each in direction or ())}
    request = request_from(
        o.toml_of(session, settings) if settings else {},
        {"recipe": recipe, "effort": effort, "seed": seed, "learner": learner, "weight": weight},
        {"exclude": exclude, "force": force, "directions": ways or None},
        {"window": window, "outcome_date": outcome_date, "all_vintages": all_vintages or None},
        period.model_dump(exclude_unset=True),
    )
    session.answer(train_here(session, session.home, portfolio, request), show_model)


def train_here(
    session: Session, home: "Home", portfolio: str, request: "TrainingRequest"
) -> "ModelDetail":
    from scoretrail.pipeline.services import catalogue
    from scoretrail.pipeline.services.training import runs

    with session.output.bar() as bar:

        def watch(job: "Job") -> None:
            best = "" if job.best is None else f"best {job.best:.4f}"
            bar.show(job.stage or "", job.done or 0, job.total, best)

        return catalogue.model(home, runs.train(home, portfolio, request, session.user, watch))


@command(app, "recalibrate")
def recalibrate(
    session: Session,
    model: o.ModelId,
    rate: Annotated[
        str | None, o.option("SHARE", "A long-run default rate: 0.04 or 4%.", "--rate")
    ] = None,
    all_vintages: o.AllVintages = False,
    *,
    period: o.PeriodOptions,
) -> None:
    """Make a model with the same ranking, whose PDs fit later outcomes or a stated rate."""
    from scoretrail.pipeline.services import catalogue
    from scoretrail.pipeline.services.training import recalibrating

    request = recalibrating.RecalibrationRequest.model_validate(
        {"rate": rate, "all_vintages": all_vintages, **dict(period)}
    )
    made = recalibrating.recalibrate(session.home, model, request, session.user)
    session.answer(catalogue.model(session.home, made), show_model)


@command(_runs, "list")
def list_runs(session: Session, portfolio: o.InPortfolio = None) -> None:
    """List the runs."""
    from scoretrail.api.cli.output import short
    from scoretrail.pipeline.services import catalogue

    runs = catalogue.runs(session.home, portfolio)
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


@command(_runs, "show")
def show_run(session: Session, run: Annotated[str, typer.Argument(metavar="RUN")]) -> None:
    """Show a run's settings and trials."""
    from scoretrail.pipeline.services import catalogue

    session.answer(catalogue.run(session.home, run), _show_run)


@command(_jobs, "list")
def list_jobs(session: Session) -> None:
    """List the jobs, newest first."""
    from scoretrail.pipeline.services.training import jobs

    jobs.reap(session.home)
    found = jobs.listing(session.home)
    session.answer({"jobs": found}, lambda output, _: _show_jobs(output, found))


@command(_jobs, "cancel")
def cancel(session: Session, job: Annotated[str, typer.Argument(metavar="JOB|RUN")]) -> None:
    """Cancel a job. Its run ends on the chain as failed."""
    from scoretrail.pipeline.services.training import jobs

    cancelled = jobs.cancel(session.home, job, session.user)
    session.answer(cancelled, lambda output, _: _show_jobs(output, [cancelled]))


def _show_jobs(output: "Output", jobs: "list[Job]") -> None:
    from scoretrail.api.cli.output import short

    output.table(
        ["Job", "Created", "By", "State", "Run", "Stage or error"],
        [
            (short(j.job_id), j.created, j.by, j.state, short(j.run_id), j.error or j.stage)
            for j in jobs
        ],
        empty="There is no job yet.",
    )


def _show_run(output: "Output", run: "RunDetail") -> None:
    from scoretrail.api.cli.output import place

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
    stages = {
        trial.stage: [t for t in run.trials if t.stage == trial.stage] for trial in run.trials
    }
    output.say()
    output.table(
        ["Search", "Trials", "Failed", "Best score"],
        [
            (stage, len(trials), len(trials) - len(scores), max(scores, default=None))
            for stage, trials in stages.items()
            for scores in [[trial.score for trial in trials if trial.score is not None]]
        ],
    )
