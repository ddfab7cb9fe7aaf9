"""Finds columns that were written after the decision, and so give the outcome away.

It sees training rows only, and never removes a column that the user has confirmed.
"""

__all__: list[str] = []
