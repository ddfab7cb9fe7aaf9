"""A real server in its own process, on a free loopback port."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

SCORETRAIL = [sys.executable, "-P", "-c", "from scoretrail.api.cli.main import main; main()"]


@contextmanager
def serving(home, *options, env=None):
    command = [*SCORETRAIL, "serve", "--port", "0", "--json", "--home", str(home.path), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
            process.wait(60)


def until(condition, seconds=180):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
