"""The HTTP API under /v1, with one module for each group of routes.

A request can be read in one way only, and every error is a problem details object.
"""

__all__ = [
    "activity",
    "approving",
    "auditing",
    "deciding",
    "evidence",
    "imports",
    "models",
    "monitoring",
    "operations",
    "portfolios",
    "records",
    "training",
    "witness",
]
