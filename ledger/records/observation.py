"""Finds the day up to which a book has been watched, where nobody has said.

The latest date in any cell will not do, since one slip of the pen would age every loan. A day
that is too early costs only some loans, so where the dates leave doubt the earlier day is taken.
"""

from bisect import bisect_right
from collections import Counter
from datetime import date
from itertools import pairwise
from statistics import median

_SURE = 0.9
"""The share of a column's dates, from the earliest on, that are never taken for slips."""
_LEAST_PAUSE, _PAUSE_TIMES = 28, 4
"""Dates have stopped once they come this many days, and this many times, more slowly than usual."""
_RUN = 200
"""The pace is measured over runs of a two-hundredth of the dates, so that slips cannot set it."""
_QUARTER, _FEWEST_SEEN = 92, 5
_FEWEST_MISSED = 10
"""With fewer events expected in a stretch of time, it may be empty by chance."""


class Events:
    """The days on which something of one kind happened, such as a default."""

    def __init__(self, days: Counter[str]) -> None:
        self._days = sorted(date.fromisoformat(day).toordinal() for day in days.elements())
        self._run = max(2, len(self._days) // _RUN)
        self._firsts: dict[int, int] = {}
        """The place of the first event of each day."""
        for place, day in enumerate(self._days):
            self._firsts.setdefault(day, place)

    def __len__(self) -> int:
        return len(self._days)

    def _longest_pause(self) -> float:
        """In days. Dates that are given by the month always lie a month apart."""
        if len(self._firsts) < 2:
            return _LEAST_PAUSE
        step = median(later - day for day, later in pairwise(self._firsts))
        usual = median(self._span(day) for day in list(self._firsts)[1:])
        return step + max(_LEAST_PAUSE, _PAUSE_TIMES * (usual - step))

    def last_day(self) -> date:
        """The last before they stop."""
        last, longest = self._days[int(_SURE * (len(self._days) - 1))], self._longest_pause()
        for day in self._firsts:
            if day > last:
                if self._span(day) > longest and not self._dwindle_after(last):
                    break
                last = day
        return date.fromordinal(last)

    def stopped_before(self, end: date) -> bool:
        """Whether far fewer events came from their last day to `end` than their pace would give."""
        last, until = self.last_day().toordinal(), end.toordinal()
        if until - last <= self._longest_pause():
            return False
        expected = len(self) * (until - last) / (last - self._days[0] + 1)
        seen = self._between(last, until)
        return expected >= _FEWEST_MISSED and seen < expected / _PAUSE_TIMES

    def _dwindle_after(self, day: int) -> bool:
        """Whether they go on at a pace that falls slowly, as a closed book's defaults do."""
        before, after = self._between(day - _QUARTER, day), self._between(day, day + _QUARTER)
        return after >= max(_FEWEST_SEEN, before / _PAUSE_TIMES)

    def _between(self, start: int, end: int) -> int:
        """How many events came after one day, and up to another."""
        return bisect_right(self._days, end) - bisect_right(self._days, start)

    def _span(self, day: int) -> int:
        """How many days the run of events before this day took."""
        return day - self._days[max(0, self._firsts[day] - self._run)]


def observed_until(originations: Counter[str], defaults: Counter[str]) -> date | None:
    """Both count events by their day. None if there are none."""
    made, defaulted = Events(originations), Events(defaults)
    end = max((events.last_day() for events in (made, defaulted) if events), default=None)
    if end and defaulted and defaulted.stopped_before(end):
        return defaulted.last_day()  # The loans that were made after that have not been watched.
    return end
