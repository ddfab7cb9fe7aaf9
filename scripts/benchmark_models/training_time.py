"""The CPU seconds of `scoretrail train` with its defaults, and how well it foretells its time.

    python scripts/benchmark_models/training_time.py [BOOK ...]

Each generated book is imported and trained as a process of its own, on one thread. To time another
checkout, put its scripts/typing first on PYTHONPATH.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import companies

SHAPES = {
    "small": {"rows": 4100, "columns": 63, "bad_rate": 0.04},
    "nested": {"rows": 30_000, "columns": 120, "bad_rate": 0.018, "pairs": 5},
    "wide": {"rows": 30_000, "columns": 120, "bad_rate": 0.3, "pairs": 5},
    "catboost": {"rows": 30_000, "columns": 52, "bad_rate": 0.3, "pairs": 5},
    "searched": {"rows": 30_000, "columns": 26, "bad_rate": 0.3, "pairs": 5},
}
"""All but the first are the largest books that get one part of `auto`, and need all of it."""
COMMAND = Path(sys.executable).with_name("scoretrail")
LEFT = re.compile(r"about (\d+) (seconds|minutes) left")


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(name: str, folder: Path) -> None:
    frame, bad = companies.generate(seed=7, **SHAPES[name])
    frame.assign(bad=bad).to_csv(folder / "book.csv", index=False)
    home, alone = ["--home", folder / "home"], os.environ | {"OMP_NUM_THREADS": "1"}
    roles = ["--portfolio", "book", "--target", "bad", "--bad", "1"]
    importing = [COMMAND, "import", folder / "book.csv", *roles, *home]
    subprocess.run(importing, check=True, capture_output=True)

    before, start, told = cpu_seconds(), time.monotonic(), []
    stages, stage = Counter(), "Starting"
    training = [COMMAND, "train", "book", *home]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(training, env=alone, text=True, **pipes) as run:
        for line in run.stderr:
            stages[stage] += time.monotonic() - start - stages.total()
            stage = re.sub(r"^Fold .*?: | \(.*", "", line.strip())
            if found := LEFT.search(line):
                left = int(found[1]) * (60 if found[2] == "minutes" else 1)
                told.append((time.monotonic() - start, left))
    took = time.monotonic() - start
    if run.returncode:
        raise SystemExit(f"Training failed: {line}")
    print(f"{name}: {bad.sum()} defaults, {cpu_seconds() - before:.0f} CPU s, {took:.0f} s in all")
    print("  " + ", ".join(f"{name} {seconds:.0f}" for name, seconds in stages.most_common(6)))
    for share in (0.25, 0.5, 0.75) if told else ():
        at, left = min(told, key=lambda each: abs(each[0] - share * took))
        print(f"  at {at:.0f} s it foretold {left} s, and {took - at:.0f} s were left", flush=True)


for book in sys.argv[1:] or SHAPES:
    with tempfile.TemporaryDirectory() as scratch:
        measure(book, Path(scratch))
