"""The embedded chain, the client of a node, and the relay that writes to either.

Both chains give `connection.Chain`, and an outage raises `Unavailable`. After deployment only the
relay sends transactions. The ways in reach the chain through use cases only.
"""

__all__: list[str] = []
