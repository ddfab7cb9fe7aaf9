"""Running an installation: its users, keys, backups, health and place on a shared registry.

A secret is generated and never chosen. Of a token or a session only a hash is stored.
"""

__all__ = [
    "backups",
    "consortium",
    "health",
    "repair",
    "restoration",
    "rotation",
    "sessions",
    "users",
]
