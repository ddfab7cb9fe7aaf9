"""Checks of the store against the chain. Nothing here writes."""
