import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.request_batcher import RequestBatcher
from support.tools import until


class Turns:
    """Serves each batch when the test lets it."""

    def __init__(self):
        self.batches, self.allowed = [], threading.Semaphore(0)

    def __call__(self, requests):
        self.batches.append(requests)
        assert self.allowed.acquire(timeout=60)
        return [ValueError() if each == "bad" else each.upper() for each in requests]


def test_requests_that_wait_are_served_together_and_leave_during_the_next_turn():
    batcher, serve = RequestBatcher(), Turns()
    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(batcher.ask, "a", serve)
        until(lambda: serve.batches)
        together = [pool.submit(batcher.ask, each, serve) for each in ("b", "c", "bad")]
        until(lambda: len(batcher._queue) == 3)
        serve.allowed.release()
        until(lambda: len(serve.batches) == 2)
        last = pool.submit(batcher.ask, "d", serve)
        until(lambda: batcher._queue)
        serve.allowed.release()
        assert [each.result(60) for each in (first, *together[:2])] == ["A", "B", "C"]
        assert isinstance(together[2].exception(60), ValueError)
        assert not last.done()
        serve.allowed.release()
    assert (last.result(), list(map(len, serve.batches))) == ("D", [1, 3, 1])


def test_a_request_that_nobody_takes_up_is_withdrawn():
    batcher, serve = RequestBatcher(patience=0.01), Turns()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(batcher.ask, "a", serve)
        until(lambda: serve.batches)
        with pytest.raises(Unavailable, match="Nothing was stored"):
            batcher.ask("b", serve)
        serve.allowed.release(2)
    assert (first.result(), batcher.ask("c", serve)) == ("A", "C")
    assert serve.batches == [["a"], ["c"]]
