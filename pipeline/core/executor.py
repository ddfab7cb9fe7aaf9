"""The threads or the cluster that a run fits on, and its stages.

Fits run side by side, each on one thread, apart from CatBoost's. Results do not depend on the
number of cores, no port or child process is opened, and the calling thread can report and cancel.
"""

import os
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController, threadpool_limits

from scoretrail.ledger.errors import Unavailable
from scoretrail.pipeline.core.forecast import Forecast
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.versions import library_versions

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 8  # each holds a copy of a fold
_CONNECT_SECONDS = 10


class StopEvent(threading.Event):
    def __reduce__(self) -> tuple[type["StopEvent"], tuple[()]]:
        return StopEvent, ()  # On a cluster it is never set, and the task runs to its end.


class FitExecutor:
    def __init__(self, pool: Executor, progress: Progress, remote: Executor | None) -> None:
        self.progress = Forecast(progress)
        self.heading = ""
        """Put before a stage's name, to say which fold it belongs to."""
        self.stopped = StopEvent()
        """Set when the run is over, so that a task which loops can stop early."""
        self._pool, self._remote = pool, remote
        self._seconds: dict[str, float] = defaultdict(float)
        self.name, self._since = "", time.perf_counter()

    @property
    def title(self) -> str:
        return self.heading + self.name

    def stage(self, name: str, total: int | None = None, work: float = 0) -> None:
        """`work` is the whole stage's, as a `Forecast` counts it."""
        self.seconds()
        self.name = name
        self.progress.stage(self.title, total, work)

    def seconds(self) -> dict[str, float]:
        """Elapsed time by stage, summed over the folds."""
        now = time.perf_counter()
        if self.name:
            self._seconds[self.name] += now - self._since
        self._since = now
        return dict(self._seconds)

    def each(
        self, task: Callable[[Item], Result], items: Iterable[Item], *, portable: bool = False
    ) -> Iterator[Result]:
        """Run tasks side by side and yield their results in order.

        A `portable` task holds nothing but data, so it can go to the cluster if there is one.
        """
        if portable and self._remote:
            futures = [self._remote.submit(partial(_alone, partial(task, item))) for item in items]
        else:
            futures = [self._pool.submit(task, item) for item in items]
        for future in futures:
            while not wait([future], timeout=1).done:
                self.progress.pulse()
            yield future.result()

    def steps(
        self, task: Callable[[Item], Result], items: Iterable[Item], *, portable: bool = False
    ) -> list[Result]:
        """Run tasks side by side, each as one step of the stage."""
        results = []
        for result in self.each(task, items, portable=portable):
            results.append(result)
            self.progress.step()
        return results

    def run(self, task: Callable[[], Result]) -> Result:
        return next(self.each(lambda _: task(), [None]))


def thread_count() -> int:
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(stated)) if stated.isdecimal() else min(joblib.cpu_count(), MAX_THREADS)


@contextmanager
def open_executor(progress: Progress, cluster: str | None = None) -> Iterator[FitExecutor]:
    libraries = ThreadpoolController()
    # OpenMP's limit belongs to a thread and BLAS's to the process.
    pool = ThreadPoolExecutor(
        thread_count(), initializer=partial(libraries.limit, limits=1, user_api="openmp")
    )
    # Warnings are recorded as well as ignored, because libraries reset the filters as they fit.
    with (
        warnings.catch_warnings(record=True),
        libraries.limit(limits=1),
        _connect(cluster) as remote,
    ):
        warnings.simplefilter("ignore")
        executor = FitExecutor(pool, progress, remote)
        try:
            yield executor
        finally:
            executor.stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)


def _alone(fit: Callable[[], Result]) -> Result:
    """With one thread for BLAS and OpenMP, as locally, so that the result is the same."""
    threadpool_limits(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fit()


@contextmanager
def _connect(address: str | None) -> Iterator[Executor | None]:
    """To a Dask cluster that someone else runs. Its workers get fits and their rows, and no key."""
    if address is None:
        yield None
        return
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(f"The Dask scheduler cannot be reached: {error}") from error
    with client:
        try:
            workers = client.run(library_versions)
        except ImportError:
            raise Unavailable("A Dask worker does not have scoretrail installed.") from None
        if not workers:
            raise Unavailable("The Dask cluster has no worker.")
        # The run's provenance names the libraries, and must be true of every fit.
        if any(versions != library_versions() for versions in workers.values()):
            raise Unavailable(
                "A Dask worker has other versions of the libraries than this machine."
            )
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, OSError) as error:
            raise Unavailable(f"The Dask cluster failed ({type(error).__name__}).") from error
