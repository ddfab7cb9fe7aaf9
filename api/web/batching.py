"""Lets requests that arrive together be served by one call, in one thread.

They wait on the event loop. With a thread each, they would spend much of their time in handing
the GIL to one another.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
R = TypeVar("R")


class Batches(Generic[K, T, R]):
    """`serve` takes a key and its requests, and gives each of them a result or an error.

    After a call during which several requests were present, the next waits up to `linger` seconds
    for as many. A client that is alone does not wait.
    """

    def __init__(
        self,
        serve: Callable[[K, list[T]], Sequence[R | Exception]],
        linger: float = 0,
        *,
        may_block: bool = True,
    ) -> None:
        """A call that never waits for anything is cheaper on the loop than in a thread."""
        self._serve, self._linger, self._may_block = serve, linger, may_block
        self._awaited: dict[Hashable, tuple[int, asyncio.Event]] = {}
        """How many requests a lingering call waits for."""
        self._waiting: dict[Hashable, list[tuple[T, asyncio.Future[R]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # The loop would not keep them alive.

    async def ask(self, key: K, request: T) -> R:
        """The request never joins a call that has begun, so its answer is not older than it is."""
        loop = asyncio.get_running_loop()
        if (loop, key) not in self._waiting:
            self._waiting[loop, key] = []
            self._tasks.add(task := loop.create_task(self._drain(key)))
            task.add_done_callback(self._tasks.remove)
        answer: asyncio.Future[R] = loop.create_future()
        self._waiting[loop, key].append((request, answer))
        awaited = self._awaited.get((loop, key))
        if awaited and len(self._waiting[loop, key]) >= awaited[0]:
            awaited[1].set()
        return await answer

    async def _drain(self, key: K) -> None:
        loop = asyncio.get_running_loop()
        place = loop, key
        while batch := self._waiting[place]:
            self._waiting[place] = []
            try:
                serve = partial(self._serve, key, [each for each, _ in batch])
                results = await run_in_threadpool(serve) if self._may_block else serve()
            except Exception as error:
                results = [error] * len(batch)
            for (_, answer), result in zip(batch, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
            if self._linger and (present := len(batch) + len(self._waiting[place])) > 1:
                self._awaited[place] = present, (have_come := asyncio.Event())
                timer = loop.call_later(self._linger, have_come.set)
                await have_come.wait()
                timer.cancel()
                del self._awaited[place]
        del self._waiting[place]
