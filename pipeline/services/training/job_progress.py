"""Writes a run's progress and trials to its job, and so learns of a cancellation."""

import time
from collections.abc import Callable

from scoretrail.ledger.home import Home
from scoretrail.pipeline.core.progress import Progress, Trial
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import Job
from scoretrail.pipeline.services.training.jobs import Lease

_INTERVAL_SECONDS = 0.5


class JobProgress(Progress):
    def __init__(self, home: Home, lease: Lease, watch: Callable[[Job], None]) -> None:
        self._home, self._lease, self._watch = home, lease, watch
        self._stage, self._done, self._due = "", 0, 0.0
        self._total: int | None = None
        self._best: float | None = None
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

    def pulse(self) -> None:
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        with self._home.database.writing("no-manifest") as db:
            job = self._lease.write(
                db, stage=self._stage, done=self._done, total=self._total, best=self._best
            )
            if job.run_id:
                jobs.add_trials(db, job.run_id, self.unsaved)
        self.unsaved = []
        self._due = time.monotonic() + _INTERVAL_SECONDS
        self._watch(job)
