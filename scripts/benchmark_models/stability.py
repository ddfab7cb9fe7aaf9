"""How well a model's baseline foretells the PDs of fresh applicants, and still shows a shift.

python scripts/benchmark_models/stability.py DATA [--recipes scorecard auto] [--rows 800 6000]

Each model is trained on a random part of a book, and up to 20,000 of the other loans are the fresh
applicants. The shifted ones are drawn from those, with the riskier half three times as likely.
"""

import argparse
from pathlib import Path

import numpy as np
from books import BOOKS
from rejects import LENDERS, applicants
from systems import dataset

from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.services.training.artefacts import RunResult

FRESH = 20_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--recipes", nargs="+", default=["scorecard", "auto"])
parser.add_argument("--rows", nargs="+", type=int, default=[800, 6000])
args = parser.parse_args()

generated = applicants(next(iter(LENDERS)), FRESH + max(args.rows), 0)
books = {"generated": (generated.inputs, generated.bad)}
books |= {name: BOOKS[name].read(args.data) for name in ("taiwan", "lendingclub", "pakdd")}
print("book rows recipe: PSI of fresh, worst bin's expected and actual share, PSI of shifted")
for name, (frame, bad) in books.items():
    order = np.random.default_rng(0).permutation(len(bad))
    for rows, recipe in ((rows, recipe) for rows in args.rows for recipe in args.recipes):
        data = dataset(frame.iloc[order[:rows]], bad[order[:rows]])
        made = RunResult.of(develop(data, make_plan(recipe, "quick", 0, {}), Progress()), data)
        pds, bins = made.model.predict_pd(frame.iloc[order[rows:][:FRESH]]), made.baseline.score
        actual = bins.shares_of(pds)
        worst = np.abs(actual - bins.shares).argmax()
        shifted = np.repeat(pds, np.where(pds > np.median(pds), 3, 1))
        psis = [bins.psi(bins.counts(each)) for each in (pds, shifted)]
        print(
            f"{name} {rows} {recipe}: {psis[0]:.4f}, "
            f"{bins.shares[worst]:.1%} and {actual[worst]:.1%}, {psis[1]:.3f}",
            flush=True,
        )
