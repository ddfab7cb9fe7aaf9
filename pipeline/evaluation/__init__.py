"""Tests a model on rows that played no part in making it, and writes its report.

The report shows the evaluation's figures and nothing else, so that it can be rendered again.
"""

__all__ = ["disparity_figures", "figures"]
