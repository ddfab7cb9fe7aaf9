"""Lets small requests that arrive together share one batch, and so one transaction."""

import threading
from collections import defaultdict
from concurrent.futures import Future

from scoretrail.ledger.home import Home
from scoretrail.ledger.records import imports
from scoretrail.ledger.records.imports import Delivery
from scoretrail.ledger.records.summary import Summary

MAX_RECORDS = 100
"""In a request that is pooled. A larger one fills a transaction well enough alone."""


class Pool:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._guard = threading.Lock()
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._queues: dict[str, list[tuple[Delivery, Future[Summary]]]] = defaultdict(list)

    def register(self, portfolio_id: str, delivery: Delivery) -> Summary:
        """Whoever finds the portfolio free takes along all who have queued meanwhile."""
        answer: Future[Summary] = Future()
        with self._guard:
            self._queues[portfolio_id].append((delivery, answer))
            turn = self._turns[portfolio_id]
        with turn:
            if not answer.done():
                with self._guard:
                    queue = self._queues.pop(portfolio_id)
                self._serve(portfolio_id, queue)
        return answer.result()

    def _serve(self, portfolio_id: str, queue: list[tuple[Delivery, "Future[Summary]"]]) -> None:
        results: list[Summary | Exception]
        try:
            results = imports.import_together(self._home, portfolio_id, [each for each, _ in queue])
        except Exception as error:
            results = [error] * len(queue)
        for (_, answer), result in zip(queue, results, strict=True):
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)
