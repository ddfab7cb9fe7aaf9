"""Makes a recipe's choices on training rows, and locks them as a configuration.

Every choice rests on out-of-fold predictions, and its reason is kept for the report. Fitting a
locked configuration makes no further choice.
"""

__all__ = ["plan"]
