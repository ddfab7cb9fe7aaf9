"""A model's test on later loans, and the pack that a validator files.

What follows from the records is committed, and an audit derives it again. The pack adds what
follows from the decisions, as far as the reader's role may see it, and draws the conclusion.
"""

__all__ = ["figures", "pack", "pack_figures", "page", "validations"]
