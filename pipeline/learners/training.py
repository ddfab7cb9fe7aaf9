"""Training one learner on one table. Encoding, selection and balancing see that table only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.settings import Sampler
from scoretrail.pipeline.core.statistics import rarer_count
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.constraints import require_monotone
from scoretrail.pipeline.learners.ensembles import TrainingData, fit_ensemble
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.leaves import without_small_leaves
from scoretrail.pipeline.learners.scorecard import fit_scorecard
from scoretrail.pipeline.learners.splines import fit_splines
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import MemberScorer
from scoretrail.pipeline.scoring.trees import Trees

NEIGHBOURS = 5
WIDE = 30
"""With more features than this, fewer bends fit as well and take a third of the time."""


@dataclass(frozen=True)
class Trained:
    features: tuple[str, ...]
    predict: Callable[[Floats], Floats]
    export: Callable[[], MemberScorer]
    """Only a model that is kept pays for the conversion to plain data, and for its checks.

    Its small leaves are then mended, so for the few rows in them it differs from `predict`.
    """
    trees: int = 0

    def margin(self, table: Table) -> Floats:
        return self.predict(table.keep(self.features).values)


def train(learner: Learner, table: Table, seed: int, watched: Table | None = None) -> Trained:
    if learner.share < 1:
        table = table.thin_commoner(learner.share, seed)
        watched = watched and watched.thin_commoner(learner.share, seed)
    match learner.method:
        case "scorecard":
            names, additive = fit_scorecard(table, **learner.params)
        case "splines":
            names, additive = fit_splines(table, seed, pieces=8 if len(table.names) <= WIDE else 4)
        case "logistic":
            names, additive = fit_splines(table, seed, pieces=1)
        case "logistic_regression":
            names, additive = table.names, _fit_regression(learner, table, seed)
        case _:
            return _train_trees(learner, table, seed, watched)
    return Trained(names, additive.margin, lambda: additive)


def _train_trees(learner: Learner, table: Table, seed: int, watched: Table | None) -> Trained:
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


def balance(data: TrainingData, sampler: Sampler) -> TrainingData:
    """With its outcomes balanced. Calibration later undoes the shift in the PDs.

    The samplers that make or drop rows need a matrix without gaps.
    """
    if sampler == "none":
        return data
    rare = rarer_count(data.bad)
    if sampler == "weights" or rare <= NEIGHBOURS:
        weights = compute_sample_weight("balanced", data.bad)
        return replace(data, weights=weights if data.weights is None else weights * data.weights)

    from imblearn.combine import SMOTEENN
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import RandomUnderSampler

    kind = {"undersample": RandomUnderSampler, "smote": SMOTE, "smoteenn": SMOTEENN}[sampler]
    # Neighbours are found among standardised rows, and the trees get the original units back.
    # Centring changes no distance, and would round the small values of a wide column.
    scaler = StandardScaler(with_mean=False)
    scaled = scaler.fit_transform(data.matrix.astype(float))
    scaled, bad = kind(random_state=data.seed).fit_resample(scaled, data.bad)
    if rarer_count(bad) <= NEIGHBOURS:  # editing can wipe out a class
        return balance(data, "smote")
    return replace(data, matrix=scaler.inverse_transform(scaled).astype(np.float32), bad=bad)


def _fit_regression(learner: Learner, table: Table, seed: int) -> Additive:
    """scikit-learn's logistic regression on standardised features, as a sum of terms.

    A category enters by its bad rate. A slope that runs against its direction becomes 0.
    """
    encoding, matrix = encode(table, "imputed")
    data = balance(
        TrainingData(matrix.astype(float), table.bad, table.weights, seed), learner.sampler
    )
    centre, spread = data.matrix.mean(axis=0), data.matrix.std(axis=0)
    scaled = (data.matrix - centre) / np.where(spread, spread, 1)
    directions = np.array(table.constraints)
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
