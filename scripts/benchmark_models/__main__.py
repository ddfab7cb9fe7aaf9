"""Compare recipes with their peers on shared folds, and print the results kept so far.

    python scripts/benchmark_models DATA RESULTS [SYSTEM ...] [--book NAME ...]

A system is autogluon, autogluon_best, flaml, catboost, optbinning, logistic or RECIPE:EFFORT, with
:free added for `monotone = false`. Each fold's result is a file under RESULTS, and a fold that has
one is not run again.
"""

import argparse
import json
import os
import tempfile
import time
import warnings
from pathlib import Path

# Numerical libraries read this once, as they load.
os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd
import systems
from books import BOOKS
from sklearn.metrics import brier_score_loss, roc_auc_score


def run(system: str, name: str, data: Path, results: Path, scratch: Path) -> None:
    train = systems.find(system)
    frame, bad = BOOKS[name].read(data)
    for fold, (fit, test) in enumerate(BOOKS[name].split(bad)):
        path = results / f"{system.replace(':', '_')}.{name}.{fold}.json"
        if path.exists():
            continue
        start = time.process_time()
        predict = train(frame.iloc[fit], bad[fit], scratch)
        seconds = time.process_time() - start
        pds = predict(frame.iloc[test])
        scores = {"auc": roc_auc_score(bad[test], pds), "brier": brier_score_loss(bad[test], pds)}
        path.write_text(json.dumps({"system": system, "book": name, "seconds": seconds, **scores}))


def warm_up(system: str, data: Path, scratch: Path) -> None:
    """Train once untimed, so that no system's time includes loading its libraries."""
    frame, bad = BOOKS["australian"].read(data)
    recipe, _, effort = system.partition(":")
    systems.find(f"{recipe}:quick" if effort else system.removesuffix("_best"))(
        frame[:200], bad[:200], scratch
    )


def show(results: Path) -> None:
    folds = pd.DataFrame([json.loads(path.read_text()) for path in results.glob("*.json")])
    for measure, digits in (("auc", 4), ("brier", 4), ("seconds", 1)):
        table = folds.pivot_table(measure, "system", "book")
        table = table[[name for name in BOOKS if name in table]]
        table["mean"] = table.mean(axis=1, skipna=False)
        print(f"\n{measure}\n{table.round(digits).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("systems", nargs="*")
    parser.add_argument("--book", action="append", choices=list(BOOKS))
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for system in args.systems:
        with tempfile.TemporaryDirectory() as scratch:
            warm_up(system, args.data, Path(scratch))
            for name in args.book or BOOKS:
                run(system, name, args.data, args.results, Path(scratch))
    show(args.results)


main()
