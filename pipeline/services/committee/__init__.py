"""What a credit committee asks of a trained model: its test rows, a cut-off, and a comparison.

Every figure comes from verified records, and from PDs of a fit that did not train on them. No
figure tells of fewer than five loans. `figures` imports no machine learning.
"""

__all__ = ["comparison", "cutoffs", "exports", "figures"]
