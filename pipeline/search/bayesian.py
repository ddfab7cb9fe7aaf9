"""Gaussian-process Bayesian optimisation, by scikit-optimize."""

from collections.abc import Mapping

import numpy as np
from skopt import Optimizer
from skopt.space import Integer, Real

from scoretrail.pipeline.search.spaces import Range
from scoretrail.pipeline.search.trials import Params, Trials

FAILED = 0.5  # the AUC that steers the search away from a candidate that failed


def optimise(
    trials: Trials, space: Mapping[str, Range], count: int, seed: int, start: Params | None = None
) -> None:
    """Run `count` trials, of which `start` is the first."""
    dimensions = [
        (Integer if isinstance(low, int) else Real)(low, high, "log-uniform" if log else "uniform")
        for low, high, log in space.values()
    ]
    opening = min(10, max(2, count // 2))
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
    if start:
        points[0] = [start[name] for name in space]
    while True:
        scores = trials.run(
            [{n: np.asarray(v).item() for n, v in zip(space, p, strict=True)} for p in points]
        )
        if len(trials.done) >= count:
            return
        optimizer.tell(points, [-(FAILED if score is None else score) for score in scores])
        points = [optimizer.ask()]
