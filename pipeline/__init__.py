"""From a verified table to a validated model, and from that to decisions.

Each package may import only those before it: `core`, `features`, `scoring`, `export`, `leaks`,
`learners`, `search`, `automl`, `evaluation`, `exploration`, then the loose modules, and last
`services`. Only `services` knows a home. The same rows, settings and seed give the same model.
"""

__all__ = ["estimator"]
