"""Searches over one learner's settings: Bayesian optimisation, and TPOT's evolution."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from skopt import Optimizer
from skopt.space import Integer, Real

from scoretrail.pipeline.core.font_cache import quiet_matplotlib
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.search.trials import Params, Trials

FAILED = 0.5  # the AUC that steers the search away from a candidate that failed


class Range(NamedTuple):
    """Whole numbers if the bounds are."""

    low: float
    high: float
    log: bool = False


_BOOSTING = {"trees": Range(60, 300, log=True), "learning_rate": Range(0.02, 0.12, log=True)}

SPACES: dict[str, dict[str, Range]] = {
    "random_forest": {
        "max_depth": Range(3, 16),
        "min_samples_leaf": Range(3, 60, log=True),
        "max_features": Range(0.08, 0.6, log=True),
    },
    "catboost": _BOOSTING
    | {"depth": Range(3, 7), "l2_leaf_reg": Range(1.0, 50.0, log=True), "rsm": Range(0.15, 0.6)},
    "lightgbm": _BOOSTING
    | {
        "num_leaves": Range(3, 40, log=True),
        "min_data_in_leaf": Range(5, 100, log=True),
        "feature_fraction": Range(0.2, 1.0),
        "bagging_fraction": Range(0.5, 1.0),
        "lambda_l2": Range(0.5, 100.0, log=True),
    },
    "hist_boosting": _BOOSTING
    | {
        "max_leaf_nodes": Range(3, 31, log=True),
        "min_samples_leaf": Range(10, 100, log=True),
        "l2_regularization": Range(0.5, 100.0, log=True),
    },
}

# For a booster whose folds say when to stop. Its capacity is searched, and its speed is not.
EARLY_STOPPED: dict[str, dict[str, Range]] = {
    "lightgbm": {
        "num_leaves": Range(2, 96, log=True),
        "min_data_in_leaf": Range(5, 200, log=True),
        "feature_fraction": Range(0.15, 1.0, log=True),
        "bagging_fraction": Range(0.4, 1.0),
        "lambda_l2": Range(0.5, 200.0, log=True),
    },
    "catboost": {
        "depth": Range(2, 7),
        "l2_leaf_reg": Range(1.0, 100.0, log=True),
        "rsm": Range(0.15, 0.8),
        "random_strength": Range(0.3, 8.0, log=True),
    },
}


def space_of(learner: Learner) -> dict[str, Range]:
    if learner.early_stopping:
        return EARLY_STOPPED[learner.method]
    return SPACES["random_forest" if learner.method == "extra_trees" else learner.method]


def optimise(
    trials: Trials, space: Mapping[str, Range], count: int, seed: int, starts: Sequence[Params] = ()
) -> None:
    """Run `count` trials of Gaussian-process optimisation, of which `starts` are the first."""
    dimensions = [
        (Integer if isinstance(low, int) else Real)(low, high, "log-uniform" if log else "uniform")
        for low, high, log in space.values()
    ]
    opening = min(10, count, max(2, count // 2, len(starts)))
    optimizer = Optimizer(
        dimensions,
        "GP",
        n_initial_points=opening,
        # The default, L-BFGS over three acquisitions, costs more than a small forest.
        acq_func="EI",
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 1000},
        model_queue_size=1,
        random_state=seed,
    )
    points = optimizer.space.rvs(opening, random_state=seed)
    for place, start in enumerate(starts[:opening]):
        points[place] = [start[name] for name in space]
    while True:
        scores = trials.run(
            [{n: np.asarray(v).item() for n, v in zip(space, p, strict=True)} for p in points]
        )
        if len(trials.done) >= count:
            return
        optimizer.tell(points, [-(FAILED if score is None else score) for score in scores])
        points = [optimizer.ask()]


def _params(individual: Any) -> Params:
    steps = (step.hyperparameters.items() for step in individual.pipeline)
    return {name: np.asarray(value).item() for step in steps for name, value in step}


def evolve(
    trials: Trials,
    space: Mapping[str, Range],
    kept: Range,
    population: int,
    generations: int,
    seed: int,
    starts: Sequence[Params] = (),
) -> None:
    """Try up to `population` pipelines in each generation. A trial's `k` is SelectKBest's.

    The first generation holds `starts`, and is filled up at random.

    TPOT breeds and selects the pipelines, and our own threads score them. Left to itself it starts
    a Dask cluster on every interface and hides failed pipelines.
    """
    # Importing TPOT asks the package index for updates, and it has no setting against that.
    with mock.patch("update_checker.update_check"), quiet_matplotlib():
        import tpot
    from ConfigSpace import ConfigurationSpace, Float, Integer

    def node(ranges: Mapping[str, Range]) -> Any:
        genes = ConfigurationSpace()
        for name, (low, high, log) in ranges.items():
            kind: Any = Integer if isinstance(low, int) else Float
            genes.add(kind(name, (low, high), log=log))
        return tpot.search_spaces.nodes.EstimatorNode(dict, genes)

    class Evolver(tpot.evolvers.BaseEvolver):  # type: ignore[misc]
        def evaluate_population_full(self, budget: None = None) -> None:
            fresh = list(self.get_unevaluated_individuals(["auc"]))
            if fresh:
                scores = trials.run([_params(individual) for individual in fresh])
                # A failed pipeline stays in the population, as its least fit member.
                fitness = [[score or 0.0] for score in scores]
                self.population.update_column(fresh, column_names=["auc"], data=fitness)

    selection = node({"k": kept})
    pipelines = tpot.search_spaces.pipelines.SequentialPipeline([selection, node(space)])
    rng = np.random.default_rng(seed)

    def individuals() -> Iterator[Any]:
        for start in starts:
            individual = pipelines.generate(rng)
            for step in individual.pipeline:
                step.hyperparameters = {name: start[name] for name in step.hyperparameters}
            yield individual
        while True:
            yield pipelines.generate(rng)

    evolver = Evolver(
        individual_generator=individuals(),
        objective_functions=[],
        objective_function_weights=[1],
        objective_names=["auc"],
        population_size=population,
        generations=generations,
        mutate_probability=0.70,
        crossover_probability=0.20,
        mutate_then_crossover_probability=0.05,
        crossover_then_mutate_probability=0.05,
        rng=rng,
    )
    # Stepped from here because optimize() opens the cluster and swallows an interrupt.
    evolver.evaluate_population()
    evolver.generation += 1
    for _ in range(generations - 1):
        evolver.step()
