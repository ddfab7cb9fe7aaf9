"""Whether a portfolio's applications, decisions and booked loans agree.

It reads only rows that hash up to the chain, as far as one entry, and commits nothing. Every loan
and application is either compared, or counted under the reason for which it was set aside.
"""

__all__ = ["applications", "figures", "page", "reconciler"]
