"""The HTTP API under /v1.

Most routes are derived from the operations. The others take a file or give raw evidence. A request
can be read in one way only, and every error is a problem details object.
"""

__all__ = [
    "auditing",
    "deciding",
    "derived",
    "evidence",
    "imports",
    "predicting",
    "reconciling",
    "reports",
    "routing",
    "service",
    "trials",
    "witness",
]
