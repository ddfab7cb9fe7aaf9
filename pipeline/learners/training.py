"""Training one learner on one table. Encoding, selection and balancing see that table only."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.feature_selection import SelectKBest, f_classif

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.constraints import require_monotone
from scoretrail.pipeline.learners.ensembles import TrainingData, fit_ensemble
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.leaves import without_small_leaves
from scoretrail.pipeline.learners.regression import fit_regression
from scoretrail.pipeline.learners.sampling import balance
from scoretrail.pipeline.learners.scorecard import fit_scorecard
from scoretrail.pipeline.learners.splines import fit_splines
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.trees import Trees


@dataclass(frozen=True)
class Trained:
    features: tuple[str, ...]
    predict: Callable[[Floats], Floats]
    export: Callable[[], Trees | Additive]
    """Only a model that is kept pays for the conversion to plain data, and for its checks.

    Its small leaves are then mended, so for the few rows in them it differs from `predict`.
    """
    trees: int = 0

    def margin(self, table: Table) -> Floats:
        return self.predict(table.keep(self.features).values)


def train(learner: Learner, table: Table, seed: int, watched: Table | None = None) -> Trained:
    if learner.method in ("scorecard", "splines", "logistic"):
        names, additive = (
            fit_scorecard(table, **learner.params)
            if learner.method == "scorecard"
            else fit_splines(table, seed, pieces=8 if learner.method == "splines" else 1)
        )
        return Trained(names, additive.margin, lambda: additive)

    if learner.method == "logistic_regression":
        fitted = fit_regression(learner, table, seed)
        return Trained(table.names, fitted.margin, lambda: fitted)

    style = learner.encoding
    if style == "native" and (learner.sampler not in ("none", "weights")):
        style = "imputed"
    if learner.k_best and learner.k_best < len(table.names):
        judged = table.keep(set(table.names).difference(table.joint_gaps))
        _, matrix = encode(judged, "ordinal" if style == "ordinal" else "imputed")
        count = min(learner.k_best, len(judged.names))
        best = SelectKBest(f_classif, k=count).fit(matrix.astype(float), table.bad)
        table = table.keep(
            set(np.array(judged.names, dtype=object)[best.get_support()]) | table.always_kept
        )
    encoding, matrix = encode(table, style)
    held = None
    if watched is not None and learner.early_stopping:
        held = encoding.apply(watched.keep(table.names).values), watched.bad
    data = balance(
        TrainingData(matrix, table.bad, table.weights, seed, held, table.constraints),
        learner.sampler,
    )
    ensemble = fit_ensemble(learner.method, data, learner.params)

    def export() -> Trees:
        # A meta-learner has its constraints among its parameters.
        constraints = learner.params.get("monotone_constraints", table.constraints)
        # Sampling and out-of-fold encoding make the rows learnt from differ from the real ones.
        matrices = [encoding.apply(table.values)]
        if not np.array_equal(matrices[0], data.matrix, equal_nan=True):
            matrices.append(data.matrix)
        drawn = ensemble.drawn() if ensemble.drawn else None
        trees = without_small_leaves(ensemble.export(), matrices, constraints, drawn)
        require_monotone(trees, constraints, table.names)
        return Trees(encoding, trees, ensemble.votes)

    return Trained(
        table.names,
        lambda values: np.asarray(ensemble.margin(encoding.apply(values)), dtype=float),
        export,
        ensemble.trees,
    )
