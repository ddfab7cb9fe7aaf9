"""The command line.

A command runs an operation, on a home or on a server, and shows its answer. It exits with 1 only
for an integrity failure, with 2 for bad input, and with 3 if something is unavailable.
"""

__all__ = ["main"]
