"""A Dask cluster that someone else runs. Its workers get fits and their rows, and no key."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from scoretrail.ledger.errors import Unavailable
from scoretrail.pipeline.core.versions import library_versions

Result = TypeVar("Result")
_CONNECT_SECONDS = 10


def alone(fit: Callable[[], Result]) -> Result:
    """With one thread for BLAS and OpenMP, as locally, so that the result is the same."""
    threadpool_limits(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fit()


@contextmanager
def connect(address: str | None) -> Iterator[Executor | None]:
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
