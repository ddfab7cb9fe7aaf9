"""The records that a model used, and why each other record of its portfolio was left out.

Every record is proved against the chain, and each reason comes from the code that takes snapshots.
"""

__all__ = ["figures", "listing", "page"]
