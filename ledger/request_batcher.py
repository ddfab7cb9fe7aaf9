"""Lets small requests that arrive together be served together, in one transaction."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from scoretrail.ledger.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

MAX_RECORDS = 100
"""In a request that is batched with others. A larger one fills a transaction well enough alone."""


class RequestBatcher(Generic[T, R]):
    def __init__(self, patience: float = threading.TIMEOUT_MAX) -> None:
        self._patience = patience
        self._changed, self._serving = threading.Condition(), False
        self._queue: list[tuple[T, Future[R]]] = []

    def ask(self, request: T, serve: Callable[[list[T]], Sequence[R | Exception]]) -> R:
        """Whoever finds the batcher free serves all who have queued meanwhile.

        One who has been served leaves at once, and does not wait for the next turn.
        A request that nobody has taken up within the batcher's patience is withdrawn.
        """
        own: Future[R] = Future()
        with self._changed:
            self._queue.append((request, own))
            self._changed.wait_for(lambda: own.done() or not self._serving, self._patience)
            if own.done() or own.running():
                queue = []
            elif self._serving:
                self._queue = [each for each in self._queue if each[1] is not own]
                raise Unavailable(
                    "Earlier requests are still waiting. Nothing was stored: try again."
                )
            else:
                queue, self._queue, self._serving = self._queue, [], True
                for _, answer in queue:
                    answer.set_running_or_notify_cancel()
        if queue:
            try:
                self._serve(queue, serve)
            finally:
                with self._changed:
                    self._serving = False
                    self._changed.notify_all()
        return own.result()

    @staticmethod
    def _serve(
        queue: list[tuple[T, Future[R]]], serve: Callable[[list[T]], Sequence[R | Exception]]
    ) -> None:
        try:
            results = serve([each for each, _ in queue])
        except Exception as error:
            results = [error] * len(queue)
        for (_, answer), result in zip(queue, results, strict=True):
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)
