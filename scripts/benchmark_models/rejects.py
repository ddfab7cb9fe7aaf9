"""When reject inference helps, on generated applicants whose true PDs are all known.

python scripts/benchmark_models/rejects.py [--recipe scorecard] [--seeds 5] [--rows 10000]

A lender declines 40% of them in one of three ways. Each model is trained on the booked loans and
the declined applications, and judged on fresh applicants of every kind by their true PDs.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.applications import Applications, Booked
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.statistics import auc
from scoretrail.pipeline.development import develop

DECLINED, APPROVED, FRESH = 0.4, 0.8, 50_000
LENDERS = {
    "inputs, with chance": (0, 1),
    "inputs, at a hard cut-off": (0, 0),
    "inputs and an interview": (1, 0.5),
}
"""What each declines on: the weights of an interview that no column records, and of chance."""


class Applicants(NamedTuple):
    inputs: pd.DataFrame
    pds: np.ndarray
    bad: np.ndarray
    declined: np.ndarray


def applicants(lender, rows, seed):
    rng = np.random.default_rng(seed)
    inputs = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["a", "b", "c", "d", "noise"])
    known, interview = inputs.to_numpy() @ [0.8, 0.6, 0.4, 0.2, 0], 0.7 * rng.normal(size=rows)
    pds = expit(-2.2 + known + interview)
    judged = known + np.dot(LENDERS[lender], [interview, rng.normal(size=rows)])
    declined = judged > np.quantile(judged, 1 - DECLINED)
    return Applicants(inputs, pds, (rng.random(rows) < pds).astype(int), declined)


def dataset(everyone):
    """As the lender has it, with no outcome for the declined."""
    loans, others = (
        everyone.inputs[chosen].reset_index(drop=True)
        for chosen in (~everyone.declined, everyone.declined)
    )
    applications = Applications(
        table=others,
        labels=np.full(len(others), "declined"),
        weights=np.ones(len(others)),
        dates=None,
        booked=Booked(None, np.ones(len(loans))),
        set_by_lender={},
        related=lambda _: (others[[]], {}),
    )
    return replace(Dataset(loans, everyone.bad[~everyone.declined]), applications=applications)


def true_odds(everyone):
    """How many times the odds of the declined are those of booked loans with the same inputs."""
    design = np.column_stack([everyone.inputs, everyone.declined])
    return float(np.exp(LogisticRegression(C=1e6).fit(design, everyone.bad).coef_[0, -1]))


def trained(data, recipe, odds):
    """With `odds` of None, nothing is inferred."""
    assumed = {"infer_rejects": True, "reject_odds": odds, "declined": ["declined"]}
    return develop(data, make_plan(recipe, "quick", 0, assumed if odds else {}), Progress())


def judged(model, fresh):
    pds = model.predict_pd(fresh.inputs)
    approved = pds <= np.quantile(pds, APPROVED)
    return {
        "AUC": auc(fresh.bad, pds),
        "mean PD": pds.mean(),
        "true rate": fresh.pds.mean(),
        "PD of approved": pds[approved].mean(),
        "their true rate": fresh.pds[approved].mean(),
        "Brier": np.mean(fresh.pds * (1 - pds) ** 2 + (1 - fresh.pds) * pds**2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="scorecard")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=10_000)
    args = parser.parse_args()
    for lender in LENDERS:
        fresh = applicants(lender, FRESH, args.seeds)
        books = [dataset(applicants(lender, args.rows, seed)) for seed in range(args.seeds)]
        found = {
            odds or "none": pd.DataFrame(
                judged(trained(data, args.recipe, odds).model, fresh) for data in books
            ).mean()
            for odds in (None, 1, 2, 3, 6)
        }
        print(f"\nDeclines on {lender}. The true factor is {true_odds(fresh):.1f}.")
        print(pd.DataFrame(found).T.rename_axis("factor").round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
