"""Background work: anchoring decisions, and running each job in a subprocess of its own."""

import faulthandler
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from scoretrail.api.logs import start_logging
from scoretrail.api.settings import Settings
from scoretrail.ledger.audit import witnesses
from scoretrail.ledger.decisions import confirmations
from scoretrail.ledger.decisions.anchoring import Schedule, anchor
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.errors import ScoretrailError, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.transparency.following import keep_up
from scoretrail.pipeline.services.training import jobs, runs
from scoretrail.pipeline.services.training.jobs import Lease

_POLL_SECONDS = 0.3
_ANCHOR_SECONDS = 1.0
_MAINTENANCE_SECONDS = 5.0
_log = logging.getLogger("scoretrail")


@contextmanager
def background(home: Home, *regular: Callable[[], None], with_jobs: bool) -> Iterator[None]:
    """While the block runs, anchor decisions and, `with_jobs`, run those one at a time."""
    stop = threading.Event()
    duties: list[tuple[Callable[[], None], float]] = [
        (partial(Schedule(home, home.backends.anchor_seconds).tick, _until(stop)), _ANCHOR_SECONDS),
        (partial(_publish, home, {}), _ANCHOR_SECONDS),
        (partial(_maintain, home, {}), _MAINTENANCE_SECONDS),
        *((duty, _MAINTENANCE_SECONDS) for duty in regular),
    ]
    if with_jobs:
        duties.append((partial(_next_job, home, stop), _POLL_SECONDS))
    threads = [threading.Thread(target=_repeat, args=(*duty, stop)) for duty in duties]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        with suppress(Unavailable):  # The next start takes it up.
            anchor(home, patience=_MAINTENANCE_SECONDS)


def _repeat(duty: Callable[[], None], pause: float, stop: threading.Event) -> None:
    while not stop.wait(pause):
        try:
            duty()
        except _Stopped:
            return
        except Exception:
            _log.exception("Background work failed, and will be tried again.")
            stop.wait(5)


class _Stopped(Exception):
    """The process is to end, and must not wait for a chain that confirms nothing."""


def _until(stop: threading.Event) -> Callable[[int], None]:
    def check(_: int) -> None:
        if stop.is_set():
            raise _Stopped

    return check


def _publish(home: Home, sent: dict[str, float]) -> None:
    """Send the witnesses a checkpoint when one is due, and log those that give no cosignature."""
    if time.monotonic() >= sent.get("due", 0) and witnesses.listing(home):
        sent["due"] = time.monotonic() + home.backends.witness_seconds
        witnesses.publish(home)
        for each in witnesses.listing(home):
            if each.fault:
                fields = {"witness": each.name, "fault": each.fault}
                _log.warning(f"A witness is {each.state}.", extra={"fields": fields})


def _maintain(home: Home, warned: dict[tuple[str, str], float]) -> None:
    """Finish an interrupted erasure, log each warning once a day, and note what is confirmed."""
    home.database.finish_scrubbing()
    for id, live in by_portfolio(home).items():
        if live.warnings and time.monotonic() >= warned.get((id, live.state), 0):
            warned[id, live.state] = time.monotonic() + 86_400
            _log.warning(" ".join(live.warnings), extra={"fields": {"portfolio_id": id}})
    with suppress(Unavailable):  # Anchoring logs an outage already.
        confirmations.refresh(home)
    keep_up(home)


def _next_job(home: Home, stop: threading.Event) -> None:
    jobs.reap(home)
    with jobs.claim(home) as lease:
        if lease:
            _supervise(home, lease, stop)


def _supervise(home: Home, lease: Lease, stop: threading.Event) -> None:
    arguments = [str(home.path), lease.job_id, str(lease.attempt)]
    # In a session of its own, so that Ctrl-C reaches the worker alone, which then decides.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while process.poll() is None and not stop.wait(_POLL_SECONDS):
            if jobs.show(home, lease.job_id).state == "cancelled":
                break
    finally:
        process.kill()
        code = process.wait()
    if stop.is_set():
        jobs.end(home, lease, "queued", "The worker was stopped.")
    else:
        jobs.end(home, lease, "failed", f"The training process ended with code {code}.")


def _main(path: str, job_id: str, attempt: str) -> None:
    faulthandler.enable()  # If a learner crashes, the log then says which.
    start_logging()
    with Home(Path(path), Settings()) as home:
        try:
            runs.run_job(home, Lease(job_id, int(attempt)))
        except ScoretrailError:
            sys.exit(1)  # The job holds the message.
        except Exception:
            _log.exception("A job failed.", extra={"fields": {"job_id": job_id}})
            sys.exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
