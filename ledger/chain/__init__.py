"""The chain, and the relay that writes to it."""
