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
        self._guard, self._turn = threading.Lock(), threading.Lock()
        self._queue: list[tuple[T, Future[R]]] = []

    def ask(self, request: T, serve: Callable[[list[T]], Sequence[R | Exception]]) -> R:
        """Whoever finds the batcher free serves all who have queued meanwhile.

        A request that nobody has taken up within the batcher's patience is withdrawn.
        """
        own: Future[R] = Future()
        with self._guard:
            self._queue.append((request, own))
        if self._turn.acquire(timeout=self._patience):
            try:
                if not own.done():
                    self._serve(serve)
            finally:
                self._turn.release()
        else:
            with self._guard:
                if waiting := [each for each in self._queue if each[1] is own]:
                    self._queue = [each for each in self._queue if each[1] is not own]
            if waiting:
                raise Unavailable(
                    "Earlier requests are still waiting. Nothing was stored: try again."
                )
        return own.result()

    def _serve(self, serve: Callable[[list[T]], Sequence[R | Exception]]) -> None:
        with self._guard:
            queue, self._queue = self._queue, []
        try:
            results = serve([each for each, _ in queue])
        except Exception as error:
            results = [error] * len(queue)
        for (_, answer), result in zip(queue, results, strict=True):
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)
