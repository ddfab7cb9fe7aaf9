"""A real server in its own process, on a free loopback port."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from support.parts import environment

SCORETRAIL = [sys.executable, "-P", "-c", "from scoretrail.api.cli.main import main; main()"]


def start(home, *arguments, **options):
    """A command in a process of its own."""
    command = [*SCORETRAIL, *map(str, arguments), "--json", "--home", str(home.path)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | environment(home), **options
    )


@contextmanager
def serving(home, *options):
    with start(home, "serve", "--port", "0", *options) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
            process.wait(60)


@contextmanager
def witnessing(witness, lender, port=0):
    with start(
        witness, "witness", "serve", "--port", port, "--log", lender.signer.public
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()
