"""How a model fares after training: on its decisions, and on later records."""
