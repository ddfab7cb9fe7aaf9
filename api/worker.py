"""The worker: it takes queued jobs, and runs each in a subprocess that it can stop."""

import logging
import subprocess
import sys
import threading
from pathlib import Path

from scoretrail.ledger.errors import ScoretrailError
from scoretrail.ledger.home import Home
from scoretrail.pipeline.ledgered import jobs, training
from scoretrail.pipeline.ledgered.jobs import Lease

_POLL_SECONDS = 0.3
_log = logging.getLogger("scoretrail")


def work(home: Home, stop: threading.Event) -> None:
    """Run jobs, one at a time, until `stop` is set."""
    while not stop.is_set():
        try:
            home.relay.flush()  # What a crash left in the outbox.
            jobs.reap(home)
            with jobs.claim(home) as lease:
                if lease:
                    _supervise(home, lease, stop)
                    continue
        except Exception:
            _log.exception("The worker will try again.")
            stop.wait(5)
        stop.wait(_POLL_SECONDS)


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
    with Home(Path(path)) as home:
        try:
            training.run_job(home, Lease(job_id, int(attempt)))
        except ScoretrailError:
            sys.exit(1)  # The job holds the message.


if __name__ == "__main__":
    _main(*sys.argv[1:])
