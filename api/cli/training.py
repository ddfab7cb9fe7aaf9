"""The `train` command, and those on `runs` and `jobs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.models import show_model
from scoretrail.api.cli.session import Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.ledger.home import Home
    from scoretrail.pipeline.ledgered.catalogue import ModelDetail, RunDetail
    from scoretrail.pipeline.ledgered.job import Job, Request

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
        str | None,
        o.option("NAME", "auto (the default), bacs, tpot-stack, lr-stack, ft-ga or scorecard."),
    ] = None,
    effort: Annotated[Effort, typer.Option(help="The size of the searches.")] = "standard",
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    settings: Annotated[Path | None, o.option("FILE", "Overrides of the recipe, as TOML.")] = None,
    as_of: o.AsOf = None,
    since: o.Since = None,
    until: o.Until = None,
) -> None:
    """Train a model on verified records, and commit its provenance."""
    from scoretrail.pipeline.ledgered.job import Request

    given: dict[str, Any] = {"recipe": recipe, "as_of": as_of, "since": since, "until": until}
    request = Request(
        effort=effort,
        seed=seed,
        settings=o.toml_of(session, settings) if settings else {},
        **{name: value for name, value in given.items() if value is not None},
    )
    session.answer(train_here(session, session.home, portfolio, request), show_model)


def train_here(session: Session, home: "Home", portfolio: str, request: "Request") -> "ModelDetail":
    from scoretrail.pipeline.ledgered import catalogue, jobs, training

    with jobs.begin(home, portfolio, request, session.user) as lease, session.screen.bar() as bar:

        def watch(job: "Job") -> None:
            best = "" if job.best is None else f"best {job.best:.4f}"
            bar.show(job.stage or "", job.done or 0, job.total, best)

        return catalogue.model(home, training.run_job(home, lease, watch))


@command(_runs, "list")
def list_runs(session: Session, portfolio: o.InPortfolio = None) -> None:
    """List the runs."""
    from scoretrail.api.cli.screen import short
    from scoretrail.pipeline.ledgered import catalogue

    runs = catalogue.runs(session.home, portfolio)
    session.answer(
        {"runs": runs},
        lambda screen, _: screen.table(
            ["Run", "Portfolio", "Recipe", "Effort", "By", "State", "Model or error"],
            [
                (
                    *(short(r.run_id), r.portfolio, r.recipe, r.effort, r.by, r.state),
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
    from scoretrail.pipeline.ledgered import catalogue

    session.answer(catalogue.run(session.home, run), _show_run)


@command(_jobs, "list")
def list_jobs(session: Session) -> None:
    """List the jobs, newest first."""
    from scoretrail.pipeline.ledgered import jobs

    jobs.reap(session.home)
    found = jobs.listing(session.home)
    session.answer({"jobs": found}, lambda screen, _: _show_jobs(screen, found))


@command(_jobs, "cancel")
def cancel(session: Session, job: Annotated[str, typer.Argument(metavar="JOB|RUN")]) -> None:
    """Cancel a job. Its run ends on the chain as failed."""
    from scoretrail.pipeline.ledgered import jobs

    cancelled = jobs.cancel(session.home, job, session.user)
    session.answer(cancelled, lambda screen, _: _show_jobs(screen, [cancelled]))


def _show_jobs(screen: "Screen", jobs: "list[Job]") -> None:
    from scoretrail.api.cli.screen import short

    screen.table(
        ["Job", "Created", "By", "State", "Run", "Stage or error"],
        [
            (short(j.job_id), j.created, j.by, j.state, short(j.run_id), j.error or j.stage)
            for j in jobs
        ],
        empty="There is no job yet.",
    )


def _show_run(screen: "Screen", run: "RunDetail") -> None:
    from scoretrail.api.cli.screen import place

    screen.facts(
        {
            "Run": run.run_id,
            "State": run.state,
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
    screen.say()
    screen.table(
        ["Search", "Trials", "Failed", "Best score"],
        [
            (stage, len(trials), len(trials) - len(scores), max(scores, default=None))
            for stage, trials in stages.items()
            for scores in [[trial.score for trial in trials if trial.score is not None]]
        ],
    )
