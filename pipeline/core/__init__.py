"""What every part of training shares: the data set, settings, splits, statistics and executor.

A borrower's loans, and identical rows, stay on one side of every split. Each fit uses one thread.
"""

__all__ = ["progress"]
