"""A run: on chain before it starts and again when it ends, on a verified snapshot only."""

import time
from collections.abc import Callable

from scoretrail.ledger.errors import BadInput, Conflict, ScoretrailError
from scoretrail.ledger.formats.manifests import Run, Snapshot
from scoretrail.ledger.formats.maturity import ADVICE_IF_TOO_YOUNG, NO_OUTCOME, TOO_YOUNG
from scoretrail.ledger.formats.targets import NO_ROWS, TOO_OLD
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records import group_figures, portfolios, snapshots
from scoretrail.ledger.store import outbox
from scoretrail.pipeline.core.progress import Progress, Trial
from scoretrail.pipeline.core.versions import library_versions
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.declined import with_declined_labels
from scoretrail.pipeline.services.training.job import Job, TrainingRequest
from scoretrail.pipeline.services.training.jobs import Lease, Lost

_INTERVAL_SECONDS = 0.5


class JobProgress(Progress):
    """Writes a run's progress and trials to its job, and so learns of a cancellation."""

    def __init__(self, home: Home, lease: Lease, watch: Callable[[Job], None]) -> None:
        self._home, self._lease, self._watch = home, lease, watch
        self._stage, self._done, self._due = "", 0, 0.0
        self._total: int | None = None
        self._best: float | None = None
        self._left: float | None = None
        self.unsaved: list[Trial] = []

    def stage(self, name: str, total: int | None = None) -> None:
        self._stage, self._done, self._total, self._best = name, 0, total, None
        self._save()

    def step(self) -> None:
        self._done += 1
        self.pulse()

    def trial(self, trial: Trial) -> None:
        self.unsaved.append(trial)
        if trial.score is not None and (self._best is None or trial.score > self._best):
            self._best = trial.score
        self.step()

    def time_left(self, seconds: float) -> None:
        self._left = round(seconds, 1)

    def pulse(self) -> None:
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        with self._home.database.writing("no-manifest") as db:
            job = self._lease.write(
                db,
                stage=self._stage,
                done=self._done,
                total=self._total,
                best=self._best,
                seconds_left=self._left,
            )
            if job.run_id:
                jobs.add_trials(db, job.run_id, self.unsaved)
        self.unsaved = []
        self._due = time.monotonic() + _INTERVAL_SECONDS
        self._watch(job)


def train(
    home: Home,
    portfolio: str,
    request: TrainingRequest,
    by: str,
    watch: Callable[[Job], None] = lambda _: None,
) -> str:
    """Train in this process, and return the model's ID."""
    with jobs.begin(home, portfolio, request, by) as lease:
        return run_job(home, lease, watch)


def run_job(home: Home, lease: Lease, watch: Callable[[Job], None] = lambda _: None) -> str:
    """Train, and return the model's ID. Whatever goes wrong ends the job and its run."""
    progress = JobProgress(home, lease, watch)
    try:
        job = jobs.show(home, lease.job_id)
        if job.request is None:
            return _reproduce(home, lease, job, progress)
        return _train(home, lease, job, job.request, progress)
    except Lost:
        raise Conflict(jobs.show(home, lease.job_id).error or "The job was taken over.") from None
    except KeyboardInterrupt:
        jobs.end(home, lease, "cancelled", "Interrupted.", progress.unsaved)
        raise
    except Exception as error:
        # A library's own message may quote a record, and a failure is kept for good.
        said = str(error) if isinstance(error, ScoretrailError) else f"{type(error).__name__}."
        jobs.end(home, lease, "failed", said, progress.unsaved)
        raise


def _reproduce(home: Home, lease: Lease, job: Job, progress: JobProgress) -> str:
    from scoretrail.pipeline.services.training.reproduction import reproduce

    assert job.model_id
    result = reproduce(home, job.model_id, progress)
    with home.database.writing() as db:
        lease.write(db, state="finished", reproduction=result.model_dump_json(), stage=None)
    return result.model_id


def _train(
    home: Home, lease: Lease, job: Job, request: TrainingRequest, progress: JobProgress
) -> str:
    plan = request.plan(portfolios.commit_facts(home, job.portfolio_id, job.by))
    progress.stage("Verifying the records")
    started = time.perf_counter()
    snapshot = snapshots.verified(
        home, job.portfolio_id, request, needs_outcome=True, mature=request.maturity
    )
    verified = time.perf_counter()
    if not snapshot.records:
        raise BadInput(_why_no_record(snapshot.manifest))
    plan = with_declined_labels(plan, snapshot)
    # The learners take seconds to import, which a refused request should not wait for.
    from scoretrail.pipeline.services.loans.table import training_data

    # A mistyped aggregate is refused here, and so leaves no failed run on chain.
    data = training_data(snapshot, plan.settings) if snapshot.tables else None
    prepared = time.perf_counter()
    run = Run(
        portfolio_id=job.portfolio_id,
        snapshot_id=snapshot.id,
        by=job.by,
        actor=home.pseudonyms.actor(job.by),
        libraries=library_versions(),
        **dict(plan),
    )
    run_id = outbox.id_of(run)
    with home.writing() as db:
        lease.write(db, run_id=run_id)
        snapshots.commit(home, db, snapshot)
        outbox.enqueue(db, run)
    seconds = verified - started, time.perf_counter() - prepared

    from scoretrail.pipeline.development import develop
    from scoretrail.pipeline.services.loans.samples import require_loans
    from scoretrail.pipeline.services.training.artefacts import RunResult, store_files

    data = data or training_data(snapshot, plan.settings)
    require_loans(snapshot, data)
    development = develop(data, plan, progress, home.backends.dask_address)
    progress.stage("Committing the model")
    manifest = store_files(home, run, snapshot, RunResult.of(development, data), seconds)
    with home.writing() as db:
        model = manifest(trials=jobs.close_trials(home, db, run_id, progress.unsaved))
        model_id = outbox.enqueue(db, model).id
        lease.write(db, state="finished", model_id=model_id, stage=None, done=None, total=None)
        group_figures.withdraw_if_overtaken(home, db, snapshot)
    home.database.finish_scrubbing()
    return model_id


def _why_no_record(snapshot: Snapshot) -> str:
    left_out = ", ".join(f"{n:,} {why}" for why, n in snapshot.left_out.items())
    said = f"There is no record to train on: {left_out}."
    if snapshot.tables and NO_OUTCOME in snapshot.left_out:
        said += Message(
            " To take the outcome from a related table, give {option.bad_when:CONDITION} and "
            "{option.window:MONTHS}."
        )
    if NO_ROWS in snapshot.left_out and snapshot.left_out.keys() <= {NO_ROWS, TOO_YOUNG, TOO_OLD}:
        return f"{said} No row links to one of those loans. Check how each file spells the link."
    if TOO_YOUNG not in snapshot.left_out:
        return said
    if observed := snapshot.rule.observed:
        return said + Message(
            " A window of this length is covered by {table!r} only for loans made up to {until}. "
            "Give a shorter {option.window}. If the rows all precede their loans, the table is "
            "history, which gives features and no outcome.",
            table=observed.target.table,
            until=observed.until,
        )
    if snapshot.rule.horizon:
        return said + Message(" Give a shorter {option.window}.")
    return f"{said} No vintage is mature. " + ADVICE_IF_TOO_YOUNG
