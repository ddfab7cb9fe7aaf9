"""A last row that adds up the others, although no label says so."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import median

from scoretrail.ledger.tapes.cells import Cell
from scoretrail.ledger.tapes.numbers import parse_number

Cells = Sequence[Cell]
_FEWEST = 3


def is_row_of_sums(
    last: Cells, first: Sequence[Cells], count: int, above: Callable[[], Iterable[Cells]]
) -> bool:
    """`above` reads the `count` rows over it again, which their `first` few can mostly spare."""
    totals = {place: each for place, cell in enumerate(last) if (each := _readings(cell))}
    gaps = any(cell == "" and all(row[n] != "" for row in first) for n, cell in enumerate(last))

    def is_large(place: int) -> bool:
        sizes = [size for row in first if (size := max(map(abs, _readings(row[place])), default=0))]
        least = 0.2 * count * len(sizes) / len(first) * median(sizes) if sizes else math.inf
        return max(map(abs, totals[place])) > max(least, max(sizes, default=0))

    if count < _FEWEST or not any(map(is_large, totals)):
        return False
    sums, terms = {place: [0.0, 0.0] for place in totals}, dict.fromkeys(totals, 0)
    for row in above():
        for place, both in sums.items():
            if values := _readings(row[place]):
                both[0], both[1] = both[0] + values[0], both[1] + values[-1]
                terms[place] += values[0] != 0
    matches = sum(
        terms[place] >= 2
        and any(math.isclose(a, b, rel_tol=1e-4) for a in totals[place] for b in sums[place])
        for place in totals
    )
    return matches >= 3 or (2 * matches > len(totals) and matches + gaps >= 2)


def _readings(cell: Cell) -> list[float]:
    """The cell's value under each decimal mark that fits."""
    number = parse_number(cell)
    return [float(value) for value in number.readings.values()] if number else []
