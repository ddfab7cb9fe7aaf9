"""What a user can ask for, each declared once with its route, its permission and its request type.

The HTTP API serves each operation. The command line runs it on a home, or sends it to a server, and
the Python client sends it too. An operation checks what the caller may see beyond its path, calls
one use case, and notes what it discloses. It imports a learner or pandas only inside its body.
"""

__all__ = [
    "activity",
    "approving",
    "auditing",
    "call",
    "chain",
    "committee",
    "decisions",
    "exploring",
    "models",
    "monitoring",
    "operation",
    "policies",
    "portfolios",
    "reconciling",
    "records",
    "tables",
    "training",
    "users",
    "witnesses",
]
