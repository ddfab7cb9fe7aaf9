"""Moments as users type and read them, and the clock."""

import datetime
import re
import time
from typing import Annotated

from pydantic import BeforeValidator

from scoretrail.ledger.errors import BadInput

EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
SKEW_SECONDS = 300
"""How far two honest clocks may differ."""


def parse_moment(
    text: str, field: str | None = None, *, start_of_day: bool = False
) -> datetime.datetime:
    """An ISO 8601 time, in UTC unless it has an offset. A day alone stands for its end."""
    is_day_alone = re.fullmatch(r"[0-9-]{8,10}", text)
    time_of_day = "T23:59:59.999999" if is_day_alone and not start_of_day else ""
    try:
        moment = datetime.datetime.fromisoformat(text + time_of_day)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=datetime.UTC)
        return moment.astimezone(datetime.UTC)
    except (ValueError, OverflowError):
        forms = "2026-03-31 or 2026-03-31T17:00:00+02:00"
        raise BadInput(f"Write the moment {text[:40]!r} like {forms}.", field=field) from None


def parse_period(
    since: str | None, until: str | None
) -> tuple[datetime.datetime, datetime.datetime]:
    """From the start of a first day to the end of a last one. Either end may be open."""
    start = parse_moment(since or "1970-01-01", "since", start_of_day=True)
    end = parse_moment(until or "9999-12-30", "until")
    if since and until and start > end:
        raise BadInput(f"The period ends at {until}, before it starts at {since}.")
    return start, end


def parse_moment_or_block(text: str, field: str | None = None) -> datetime.datetime | int:
    block = re.fullmatch(r"block:([0-9]{1,18})", text)
    return int(block[1]) if block else parse_moment(text, field)


def now() -> datetime.datetime:
    return moment_at(time.time())


def moment_at(seconds: float) -> datetime.datetime:
    """So many seconds after the start of 1970."""
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC)


def spelled(seconds: float) -> str:
    """A moment, given in seconds since 1970, for a message."""
    return f"{moment_at(seconds):%Y-%m-%d %H:%M:%S}Z"


def days_after(day: str, days: float) -> datetime.date:
    """The day that lies `days` after `day`, or else the first or last one that a date can hold."""
    ordinal = datetime.date.fromisoformat(day[:10]).toordinal() + days
    return datetime.date.fromordinal(int(min(max(ordinal, 1), datetime.date.max.toordinal())))


def _refuse_number(given: object) -> object:
    """Pydantic would take it for seconds since 1970."""
    if isinstance(given, int | float) or re.fullmatch(r"\s*[-+0-9.][0-9.]*\s*", str(given)):
        raise BadInput("Write the day as YYYY-MM-DD.")
    return given


Day = Annotated[datetime.date, BeforeValidator(_refuse_number)]
"""One that a user gives."""
