"""TPOT's evolutionary search over SelectKBest and one learner's settings.

TPOT breeds and selects the pipelines, and our own threads score them. Left to itself it starts
a Dask cluster on every interface and hides failed pipelines.
"""

from collections.abc import Mapping
from typing import Any
from unittest import mock

import numpy as np

from scoretrail.pipeline.search.spaces import Range
from scoretrail.pipeline.search.trials import Params, Trials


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
) -> None:
    """Try up to `population` pipelines in each generation. A trial's `k` is SelectKBest's."""
    # Importing TPOT asks the package index for updates, and it has no setting against that.
    with mock.patch("update_checker.update_check"):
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
    evolver = Evolver(
        individual_generator=iter(lambda: pipelines.generate(rng), None),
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
