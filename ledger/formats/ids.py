"""IDs as users type them: in full or as a unique prefix, in either case, with or without 0x."""

import re
from collections.abc import Collection

from scoretrail.ledger.errors import BadInput, NotFound

SHORTEST = 4


def is_prefix(typed: str) -> bool:
    return bool(re.fullmatch(f"(0x)?[0-9a-f]{{{SHORTEST},64}}", typed.strip().lower()))


def prefix(typed: str) -> str:
    if not is_prefix(typed):
        raise NotFound(
            f"{typed[:80]!r} is not an ID: give at least its first {SHORTEST} hexadecimal digits."
        )
    return typed.strip().lower().removeprefix("0x")


def only(matches: Collection[str], typed: str, noun: str) -> str:
    if not matches:
        raise NotFound(f"No {noun} has an ID that starts with {typed}.")
    if len(matches) > 1:
        raise BadInput(f"More than one ID starts with {typed}. Give more of it.")
    return next(iter(matches))
