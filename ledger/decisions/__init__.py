"""Use cases on validators, reviews and the log of decisions. They need no model to be opened."""
