"""What an audit derives again, since the chain shows only that it has not changed since.

Erased records cannot be derived from. Each check allows for as much as they could explain.
"""

__all__ = ["deriver"]
