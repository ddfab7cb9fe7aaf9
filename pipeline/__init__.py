"""From a verified table to a validated model."""
