"""From an approved model to a decision with its reasons."""
