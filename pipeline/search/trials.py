"""Scoring a search's candidates. Every trial is reported, and failures are not hidden."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.progress import Trial
from scoretrail.pipeline.features.table import Table

Params = dict[str, Any]
Fold = tuple[Table, Table]


class Trials:
    def __init__(
        self, executor: FitExecutor, folds: Sequence[Fold], score: Callable[[Params, Fold], float]
    ) -> None:
        self._executor, self._folds, self._score = executor, folds, score
        self.done: list[Trial] = []

    def run(self, candidates: Sequence[Params]) -> list[float | None]:
        """Each candidate's mean score over the folds, or None where it failed."""
        tasks = [(params, fold) for params in candidates for fold in self._folds]
        outcomes = self._executor.each(partial(_attempt, self._score), tasks, portable=True)
        for params in candidates:
            scores, errors, seconds = zip(*(next(outcomes) for _ in self._folds), strict=True)
            error = next(filter(None, errors), None)
            trial = Trial(
                stage=self._executor.title,
                params=params,
                score=None if error else sum(scores) / len(scores),
                error=error,
                seconds=sum(seconds),
            )
            self.done.append(trial)
            self._executor.progress.trial(trial)
        return [trial.score for trial in self.done[len(self.done) - len(candidates) :]]

    def best(self) -> Trial:
        """The first of the best trials. Raises BadInput if most of them failed."""
        errors = [trial.error for trial in self.done if trial.error]
        if 2 * len(errors) > len(self.done):
            raise BadInput(
                f"{self._executor.title}: {len(errors)} of {len(self.done)} trials failed. "
                f"The first said: {errors[0]}"
            )
        return max(self.done, key=lambda trial: -math.inf if trial.score is None else trial.score)


def _attempt(
    judge: Callable[[Params, Fold], float], task: tuple[Params, Fold]
) -> tuple[float, str | None, float]:
    start = time.perf_counter()
    try:
        score = judge(*task)
        error = None if math.isfinite(score) else "The score is not a number."
    except Exception as failure:  # a learner may refuse any one candidate
        score, error = math.nan, f"{type(failure).__name__}: {failure}"[:500]
    return score, error, time.perf_counter() - start
