"""From the lender's columns to a matrix of features.

Whatever is learned here is learned from training rows only. A row's features depend on that row
alone, so it gets the same PD in any batch.
"""

__all__: list[str] = []
