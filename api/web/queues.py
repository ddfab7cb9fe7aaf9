"""Queues that keep slow requests from holding the threads that decisions and sign-ins need.

A request waits in its queue on the event loop, where it holds no thread and no connection.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.lowlevel import RunVar
from anyio.to_thread import current_default_thread_limiter
from starlette.exceptions import HTTPException

from scoretrail.api.operations.operation import Queue

RUNNING: dict[Queue, int] = {"decisions": 32, "writes": 32, "reads": 24, "withdrawals": 4}
MAX_WAITING = 500
_SPARE_THREADS = 16
"""For authentication, signing in and the probes."""

_slots: RunVar[dict[Queue, anyio.Semaphore]] = RunVar("queues")


@asynccontextmanager
async def admitted(queue: Queue, patience: float) -> AsyncIterator[None]:
    """Hold one of the queue's slots. With none free within `patience` seconds, answer 503."""
    if _slots.get(None) is None:
        _slots.set({name: anyio.Semaphore(size) for name, size in RUNNING.items()})
        current_default_thread_limiter().total_tokens = sum(RUNNING.values()) + _SPARE_THREADS
    slots, held = _slots.get()[queue], False
    if slots.value:
        slots.acquire_nowait()
        held = True
    elif slots.statistics().tasks_waiting < MAX_WAITING:
        with anyio.move_on_after(patience):
            await slots.acquire()
            held = True
    if not held:
        detail = f"Too many {queue} are waiting. Nothing was done: try again."
        raise HTTPException(503, detail, {"Retry-After": "5"})
    try:
        yield
    finally:
        slots.release()
