"""Verified records as the tables that models are trained and tested on.

Each takes a verified snapshot, so no table can hold a record that the chain does not.
"""

__all__: list[str] = []
