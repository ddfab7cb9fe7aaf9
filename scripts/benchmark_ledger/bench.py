"""Generated tapes, and commands measured as whole processes."""

import csv
import json
import math
import os
import random
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

PROGRAM = str(Path(sys.executable).with_name("scoretrail"))
FLAGS = ["--portfolio", "p", "--key", "ID", "--target", "default_payment_next_month", "--bad", "1"]


class Cost(NamedTuple):
    answer: dict
    cpu: float
    wall: float
    megabytes: float

    def __str__(self):
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall, {self.megabytes:.0f} MB"


def say(text):
    print(f"  {text}", flush=True)


def loans(count, start=0):
    """As wide as the Taiwan data: a key, 23 numbers and an outcome."""
    rng = random.Random(start)
    for number in range(start, start + count):
        values = [rng.gauss(0, 1) for _ in range(23)]
        risk = -1.5 + 0.8 * values[0] - 0.5 * values[1] + 0.4 * values[2] * values[3]
        features = {
            f"FIELD_{chr(65 + n)}": round(v * 10 ** (1 + n % 4)) for n, v in enumerate(values)
        }
        bad = int(rng.random() < 1 / (1 + math.exp(-risk)))
        yield {"ID": number, **features, "default_payment_next_month": bad}


def tape(path, rows):
    rows = iter(rows)
    first = next(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(first))
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)
    return path


# A process inherits its parent's peak memory, so a small one stands in between.
_METER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def _environment(program):
    """PYTHONPATH would make another release's program run this one's code."""
    return os.environ | ({} if program == PROGRAM else {"PYTHONPATH": ""})


def program_of(checkout, folder):
    """A program that runs another checkout's code, on the libraries that this one has."""
    path, code = folder / "scoretrail", checkout.resolve() / "scripts" / "typing"
    if not code.is_dir():
        sys.exit(f"{checkout} is no checkout of scoretrail.")
    path.write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(code))} exec {shlex.quote(PROGRAM)} "$@"\n'
    )
    path.chmod(0o700)
    return str(path)


def compare(work, scratch, options):
    """Run `work(program, home)`, which gives seconds by task, in turns with the other program."""
    programs = [PROGRAM, *filter(None, [options.released])]
    turns = [
        [work(program, scratch / f"home{turn}-{n}") for n, program in enumerate(programs)]
        for turn in range(options.turns)
    ]
    for task in turns[0][0]:
        line = f"{task}: {median(turn[0][task] for turn in turns):.2f} s"
        if options.released:
            other = median(turn[1][task] for turn in turns)
            ratio = median(turn[1][task] / turn[0][task] for turn in turns)
            line += f", against {other:.2f} s: {ratio:.1f} times as fast"
        say(line)


def run(home, *arguments, program=PROGRAM, **environment):
    command = [program, *arguments, "--json", "--home", home]
    return metered(command, _environment(program) | environment)


def metered(command, environment=None):
    """The cost of a program that prints one line of JSON."""
    started, words = time.perf_counter(), list(map(str, command))
    done = subprocess.run(
        [sys.executable, "-S", "-c", _METER, *words],
        capture_output=True,
        text=True,
        env=environment,
    )
    *answer, usage = done.stdout.splitlines()
    status, cpu, megabytes = map(float, usage.split())
    if status:
        sys.exit(f"{words[1]} failed: {''.join(answer) or done.stderr}")
    return Cost(json.loads(*answer), cpu, time.perf_counter() - started, megabytes)


def go_live(home, *training, program=PROGRAM):
    """Train a model with these options, and approve it. Returns its ID."""
    command, key = partial(run, home, program=program), home.with_suffix(".key")
    model = command("train", "p", *training).answer["model_id"]
    command("users", "add", "validator", "--role", "validator", "--key-file", key)
    command("approve", model, "--cutoff", "0.25", "--key-file", key)
    return model


@contextmanager
def serving(home, program=PROGRAM):
    command = [program, "serve", "--port", "0", "--json", "--home", str(home)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=_environment(program)
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def latencies(action, items):
    """The median and the 99th percentile, in milliseconds."""
    times = []
    for item in items:
        started = time.perf_counter()
        action(item)
        times.append(1000 * (time.perf_counter() - started))
    return percentiles(times)


def percentiles(times):
    times = sorted(times)
    return times[len(times) // 2], times[len(times) * 99 // 100]
