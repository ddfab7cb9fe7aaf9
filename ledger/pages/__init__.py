"""What all pages for a person's file share: their style, their figures' formats and their frame.

A page has no script and no outside asset, and shows only what its JSON holds.
"""

__all__ = ["templates"]
