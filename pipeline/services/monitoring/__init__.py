"""How a model fares after training, on its decisions.

A loan that the model was trained on counts in no figure of performance.
"""

__all__ = ["decided", "figures", "monitor", "page", "paired"]
