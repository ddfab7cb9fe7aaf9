"""Lets one connection at a time write to a SQLite file, or checkpoint it."""

import threading
from pathlib import Path

from filelock import FileLock, Timeout

from scoretrail.ledger.errors import Unavailable

WAIT_SECONDS = 600


class WriterLock:
    """SQLite's own lock ends before the checkpoint that a commit sets off.

    Before 3.51.3, a write that starts the log anew during such a checkpoint can be lost (the
    "WAL-reset bug"). This lock, which all processes share, is held until the commit has returned.
    """

    def __init__(self, database: Path) -> None:
        path = database.parent / "locks" / f"writing-{database.stem}"
        self._file = FileLock(path, WAIT_SECONDS, poll_interval=0.005, thread_local=False)
        self._threads = threading.Lock()  # Waiting by sleeping would starve them.

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            self._file.acquire()
        except BaseException as error:
            self._threads.release()
            if isinstance(error, Timeout):
                raise Unavailable("Another process has not finished writing. Try again.") from None
            raise

    def __exit__(self, *_: object) -> None:
        self._file.release()
        self._threads.release()
