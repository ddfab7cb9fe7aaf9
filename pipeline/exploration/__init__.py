"""The data profile: what a modeller looks at before training.

Columns are read as `auto` and `scorecard` read them. The page is passed around, so no bin or period
has fewer than five loans, and no value is shown that is free text or nearly one borrower's own.
"""

__all__ = ["figures", "page"]
