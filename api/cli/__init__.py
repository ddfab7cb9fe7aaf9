"""The command line.

A command imports what it needs inside its body, so that `--help` answers at once. It exits with 1
only for an integrity failure, with 2 for bad input, and with 3 if something is unavailable.
"""

__all__ = ["main"]
