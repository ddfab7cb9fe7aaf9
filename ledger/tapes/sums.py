"""Rows that add up the loans, although no label says so."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from statistics import median
from typing import Literal

from scoretrail.ledger.tapes.cells import Cell
from scoretrail.ledger.tapes.numbers import parse_number

Cells = Sequence[Cell]
Summary = Literal["sums", "averages", "sums of subtotals"]
_FEWEST = 3
_FIRST_COLUMNS = 8


def is_outsize(row: Cells, sample: Sequence[Cells], count: int) -> bool:
    """Whether it could be a sum of `count` rows like these. That spares most files a pass."""
    for place, cell in enumerate(row):
        if (own := _size(cell)) and all(_size(other[place]) < own for other in sample):
            sizes = [size for other in sample if (size := _size(other[place]))]
            if sizes and own > 0.2 * count * len(sizes) / len(sample) * median(sizes):
                return len(sample) >= _FEWEST
    return False


def summary_in(
    row: Cells, sample: Sequence[Cells], others: Callable[[], Iterable[Cells]]
) -> Summary | None:
    """What the row says about the others, unless it may be a loan."""
    given = {place: each for place, cell in enumerate(row) if (each := _readings(cell))}
    gaps = any(cell == "" and all(r[n] != "" for r in sample) for n, cell in enumerate(row))
    words = [place for place, cell in enumerate(row) if cell != "" and place not in given]
    # One word may be a label, unless it looks like a key.
    is_label = len(words) == 1 and not any(map(str.isdecimal, str(row[words[0]])))
    if not given or (words and not (is_label and words[0] < min(given))):
        return None

    def is_loan(rest: set[int]) -> bool:
        """A loan has a key or an outcome that is no summary, where such a row has a gap."""
        return min(given) in rest if gaps else bool(rest)

    # A wide file is not added up whole, if its first columns show that the row is a loan.
    if len(given) > _FIRST_COLUMNS:
        first = _matches(dict(islice(given.items(), _FIRST_COLUMNS)), others())
        if all(is_loan(rest) for _, rest in first.values()):
            return None
    for kind, (places, rest) in _matches(given, others()).items():
        if len(places) >= (1 if gaps else 2) and len(rest) < len(places) and not is_loan(rest):
            return kind
    return None


def _matches(
    given: Mapping[int, list[float]], others: Iterable[Cells]
) -> dict[Summary, tuple[set[int], set[int]]]:
    """For each kind, the places that are such a summary, and those that are no summary at all."""
    sums = {place: [0.0, 0.0] for place in given}  # Under either decimal mark
    filled, terms = dict.fromkeys(given, 0), dict.fromkeys(given, 0)
    for other in others:
        for place, both in sums.items():
            if values := _readings(other[place]):
                both[0], both[1] = both[0] + values[0], both[1] + values[-1]
                filled[place] += 1
                if values[0] != 0:
                    terms[place] += 1

    def matching(divisor: Callable[[int], float], tolerance: float) -> set[int]:
        return {
            place
            for place in given
            if terms[place] >= _FEWEST
            for total in sums[place]
            for value in given[place]
            if math.isclose(value, total / divisor(place), rel_tol=tolerance)
        }

    means = matching(filled.__getitem__, 1e-2)
    kinds: dict[Summary, set[int]] = {
        "sums": matching(lambda _: 1, 1e-3),
        "sums of subtotals": matching(lambda _: 2, 1e-3),
        "averages": means,
    }
    neither = {n for n in given.keys() - means if filled[n] not in given[n]}
    return {kind: (places, neither - places) for kind, places in kinds.items()}


def _size(cell: Cell) -> float:
    return max(map(abs, _readings(cell)), default=0)


def _readings(cell: Cell) -> list[float]:
    """The cell's value under each decimal mark that fits."""
    number = parse_number(cell)
    return [float(value) for value in number.readings.values()] if number else []
