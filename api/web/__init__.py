"""What the HTTP API and the console share: authentication, access, queues, uploads and errors.

A route is closed until it names its permission. No log line or metric holds what a caller sent.
"""

__all__ = [
    "access",
    "activity",
    "authentication",
    "batching",
    "downloads",
    "listening",
    "problems",
    "queues",
    "reports",
    "routing",
    "telemetry",
    "uploads",
]
