"""The search for a less discriminatory model.

Every choice is made on the training rows, and the test rows only judge what was chosen. The
protected columns say whose approvals are counted, and reach no model. Nothing is recorded.
"""

__all__ = ["figures", "page", "study"]
