"""scikit-learn's logistic regression on standardised features, as a sum of terms."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.ensembles import TrainingData
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.sampling import balance
from scoretrail.pipeline.scoring.additive import Additive, Term


def fit_regression(learner: Learner, table: Table, seed: int) -> Additive:
    """A category enters by its bad rate. A slope that runs against its direction becomes 0."""
    encoding, matrix = encode(table, "imputed")
    data = balance(
        TrainingData(matrix.astype(float), table.bad, table.weights, seed), learner.sampler
    )
    centre, spread = data.matrix.mean(axis=0), data.matrix.std(axis=0)
    scaled, directions = (
        (data.matrix - centre) / np.where(spread, spread, 1),
        np.array(table.constraints),
    )
    solver: dict[str, Any] = {
        "solver": "saga" if learner.params.get("l1_ratio") else "newton-cholesky"
    }
    regression = LogisticRegression(max_iter=2000, random_state=seed, **solver, **learner.params)
    kept, slopes = spread > 0, np.zeros(len(spread))
    intercept = float(np.log(table.bad.mean() / (1 - table.bad.mean())))
    while kept.any():
        slopes[kept] = regression.fit(scaled[:, kept], data.bad, data.weights).coef_[0]
        if (slopes * directions).min() >= 0:
            intercept = float(regression.intercept_[0])
            break
        worst = (slopes * directions).argmin()
        kept[worst], slopes[:] = False, 0
    terms = []
    for place, slope in enumerate(slopes / np.where(spread, spread, 1)):
        if place in encoding.lookups:
            effects = slope * (encoding.lookups[place].astype(float) - centre[place])
            terms.append(Term("levels", np.empty(0), effects))
        else:
            knots = np.unique([data.matrix[:, place].min(), data.matrix[:, place].max()])
            missing = float(slope * (encoding.fill[place] - centre[place]))
            terms.append(Term("line", knots, slope * (knots - centre[place]), missing))
    return Additive(tuple(terms), intercept)
