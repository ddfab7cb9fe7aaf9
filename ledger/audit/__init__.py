"""Runs the checks of `verify` on a home, and makes the evidence that an auditor takes away.

Only the checks of the store's own tables are defined here, since they need the home's keys.
The note of past audits is the operator's reminder, and is no evidence.
"""

__all__ = [
    "audits",
    "bundles",
    "checkpoints",
    "cosigning",
    "indexes",
    "links",
    "page",
    "past_audits",
    "period_bundles",
    "receipts",
    "witnesses",
]
