"""Ways to see which way a model's PD moves, and a book in which that has no answer."""

import numpy as np
import pandas as pd
from scipy.special import expit

from scoretrail.pipeline.core.dataset import Dataset

ROUNDING = 1e-12


def crossed_book(rows=3000, seed=0, crossing=2.5):
    """Risk is high where `stock` and `orders` disagree, and the same goes for two counts."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            **{name: rng.normal(size=rows) for name in ("stock", "orders", "cover", "idle")},
            **{name: rng.integers(0, 60, rows) * 1.0 for name in ("shops", "vans")},
        }
    )
    margin = -1 - frame.cover + 0.02 * (frame.shops - 30)
    margin -= crossing * np.sign(frame.stock * frame.orders) / 2
    margin -= crossing * np.sign((frame.shops - 29.5) * (frame.vans - 29.5)) / 4
    return Dataset(frame, (rng.random(rows) < expit(margin)).to_numpy(int))


def pds_with(model, applicants, name, values):
    """One row for each value, and one column for each applicant."""
    tried = pd.concat([applicants.assign(**{name: value}) for value in values])
    return model.predict_pd(tried).reshape(len(values), -1)


def sweep(model, frame, free=()):
    """Each ordered column's direction, having asserted that no odd value gains anything."""
    rng, directions = np.random.default_rng(0), {}
    applicants = frame.iloc[rng.permutation(len(frame))[:60]]
    own = model.predict_pd(applicants)
    for name, column in model.columns.items():
        if name in free or (column.kind == "date" and not column.origin):
            continue
        odd = {"number": [-1e12, 1e12], "date": [pd.Timestamp("2200-01-01")]}.get(column.kind)
        odd = odd or ["never seen"]
        blank = {"number": np.nan, "date": pd.NaT}.get(column.kind)
        for value in [*odd, *[blank] * ("missing" not in column.usual)]:
            assert (pds_with(model, applicants, name, [value]) >= own - ROUNDING).all(), name
        if column.kind == "category":
            continue
        known = frame[name].dropna()
        known = known[~known.isin(column.special)]
        if column.kind == "date":
            known = known[known <= applicants[column.origin].min()]
        values = column.levels or np.unique(known.quantile(np.linspace(0, 1, 40), "lower"))
        values = [v for v in values if column.kind != "number" or column.low <= v <= column.high]
        steps = np.diff(pds_with(model, applicants, name, values), axis=0)
        rises, falls = bool((steps > ROUNDING).any()), bool((steps < -ROUNDING).any())
        directions[name] = "turning" if rises and falls else "rising" * rises + "falling" * falls
    return directions
