"""Training jobs, their runs, and the reproduction of a model.

A run is on chain before it starts and again when it ends, even if it fails or its process dies.
"""

__all__ = ["job", "jobs", "recalibration", "reproduction", "requests", "runs"]
