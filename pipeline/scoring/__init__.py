"""A trained model, the fast way to score with it, and its file.

A model is plain data. `ledger.formats.reference_scorer` must give the same PDs from its file.
"""

__all__: list[str] = []
