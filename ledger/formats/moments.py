"""Moments as users type them."""

import datetime
import re

from scoretrail.ledger.errors import BadInput


def parse_moment(text: str, *, start_of_day: bool = False) -> datetime.datetime:
    """An ISO 8601 time, in UTC unless it has an offset. A day alone stands for its end."""
    whole_day = not start_of_day and re.fullmatch(r"[0-9-]{8,10}", text)
    try:
        moment = datetime.datetime.fromisoformat(text + ("T23:59:59.999999" if whole_day else ""))
        return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).astimezone(
            datetime.UTC
        )
    except (ValueError, OverflowError):
        forms = "2026-03-31 or 2026-03-31T17:00:00+02:00"
        raise BadInput(f"Write the moment {text[:40]!r} like {forms}.") from None


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
