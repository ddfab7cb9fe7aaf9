"""How long a run will still take, judged by its pace so far.

Work is counted in fits of LightGBM to one fold. A recipe says how much its choice has still to do,
and each stage how much of that it is. The choices that follow are taken to be like this one.
"""

from time import monotonic

from scoretrail.pipeline.core.progress import Progress, Trial

TEST_WORK, REPORT_WORK = 4.0, 3.0
"""Of testing one fit beside its yardsticks, and of describing the shipped model."""
_REFIT_SHARE = 0.25
"""Of a choice's work. It stands in for the refit until the members are known."""
_LEAST_DONE = 3.0
"""The first fits also load their libraries, so they say little of the pace."""


class Forecast(Progress):
    """Passes a run's progress on, together with the time that is left."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._began = progress, monotonic()
        self._done = self._choice_from = self._until = 0.0
        self._later_choices, self._is_ending = 0, False
        self._stage_work = self._step_work = 0.0
        self._pace, self._paced_at = 0.0, self._began

    def begin_choice(self, later_choices: int) -> None:
        self._end_stage()
        self._until = self._done + (self._done - self._choice_from)
        self._choice_from, self._later_choices = self._done, later_choices

    def expect(self, work: float) -> None:
        """After the present stage, this choice has so much left to do before its test."""
        self._until = self._done + self._stage_work + work + TEST_WORK

    def expect_end(self, work: float) -> None:
        """Only a refit of so much work is left, and the report."""
        self._end_stage()
        self._until, self._is_ending = self._done + work + REPORT_WORK, True

    def stage(self, name: str, total: int | None = None, work: float = 0) -> None:
        self._end_stage()
        self._stage_work, self._step_work = work, work / (total or 1)
        self._tell()
        self._progress.stage(name, total)

    def step(self) -> None:
        self._advance(self._step_work)
        self._progress.step()

    def trial(self, trial: Trial) -> None:
        self._advance(self._step_work)
        self._progress.trial(trial)

    def pulse(self) -> None:
        self._tell()
        self._progress.pulse()

    def _end_stage(self) -> None:
        self._advance(self._stage_work)

    def _advance(self, work: float) -> None:
        if work := min(work, self._stage_work):
            self._done, self._stage_work = self._done + work, self._stage_work - work
            self._paced_at = monotonic()
            self._pace = (self._paced_at - self._began) / self._done
            self._tell()

    def _tell(self) -> None:
        if self._done < _LEAST_DONE:
            return
        until = max(self._until, self._done + self._stage_work)
        left = until - self._done
        if not self._is_ending:
            choices = self._later_choices or _REFIT_SHARE
            left += choices * (until - self._choice_from) + REPORT_WORK
        seconds = self._pace * left
        # A long step counts down too, but never uses up the time of what follows it.
        passed = min(monotonic() - self._paced_at, self._pace * self._step_work)
        self._progress.time_left(max(0.0, seconds - passed))
