"""Keeps a home's transparency log, and reads only the blocks that a check needs by it.

The log follows from the chain, and is only ever appended to. Its state carries a MAC, so whoever
has only the database can neither change its root nor hide a core entry.
"""

__all__ = ["following"]
