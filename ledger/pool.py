"""Lets small requests that arrive together be served together, in one transaction."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_RECORDS = 100
"""In a request that is pooled. A larger one fills a transaction well enough alone."""


class Pool(Generic[T, R]):
    def __init__(self) -> None:
        self._guard, self._turn = threading.Lock(), threading.Lock()
        self._queue: list[tuple[T, Future[R]]] = []

    def ask(self, request: T, serve: Callable[[list[T]], Sequence[R | Exception]]) -> R:
        """Whoever finds the pool free serves all who have queued meanwhile."""
        own: Future[R] = Future()
        with self._guard:
            self._queue.append((request, own))
        with self._turn:
            if not own.done():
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
        return own.result()
