"""Checkpoints and bundles of format 1, which lack every part that speaks of the transparency log.

They are read by the same types as later ones. `headers` checks them without the log.
"""

from collections.abc import Sequence


def require_log_parts(format: str, parts: Sequence[object]) -> None:
    """Raises ValueError unless the document has all these parts, or in format 1 none of them."""
    is_format_1 = format.endswith("/1")
    if any((part is None) != is_format_1 for part in parts):
        raise ValueError("it mixes the fields of formats 1 and 2")
