"""Searches over a learner's settings and over sets of features.

Budgets count trials and not minutes, so that a seed fixes the result. Failed trials are reported.
"""

__all__: list[str] = []
