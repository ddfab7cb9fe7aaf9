"""Trains one learner on one table, and exports it as plain data.

Encoding, selection and balancing see that table only. A seed fixes the result.
"""

__all__ = ["unfitted"]
