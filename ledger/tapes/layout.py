"""Where the table lies in a sheet that was laid out for people.

Titles, second headers, rows of units, dividers and totals are skipped, and the import lists them.
A row is skipped only if its shape rules out a loan. Any other odd row is passed on, to be read
or reported.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import (
    MISSING_WORDS,
    NO_QUANTITY,
    Cell,
    Lines,
    fault_of,
    is_among,
    trim,
)
from scoretrail.ledger.tapes.dates import parse_date
from scoretrail.ledger.tapes.numbers import is_unit, parse_number
from scoretrail.ledger.tapes.sums import Cells, Summary, is_outsize, summary_in

Entry = tuple[int, Sequence[Cell], str | None]
"""A row's number, one cell for each header, and what is wrong with its shape."""

_HEAD = 100
_TOTALS = r"(?:grand |sub[- ]?)?(?:totals?|totale|totaal|sum|summe|gesamt|average|合计|总计|итого)"
_TOTAL = re.compile(rf"{_TOTALS} ?:?", re.IGNORECASE)
_TOTAL_OF = re.compile(rf"^{_TOTALS}[ :]|(?:^| ){_TOTALS} ?:?$", re.IGNORECASE)
_PROSE = re.compile(r"[^\W\d_]{2}[:,.]? .*[^\W\d_]{2}|[^\W\d_]: |^\(?\d+ (rows|records|loans)")
_RULE = re.compile(r"[-=_*~+|# ]{3,}|```\w*|\x1a")
_PLACEHOLDER = re.compile(r"(x|y|v|f|var|col|column|field|unnamed:)_?\d*|\W.*")


class Skipped(Frozen):
    row: int
    reason: str


def _filled_cells(cells: Sequence[Cell]) -> dict[int, Cell]:
    return {n: cell for n, cell in enumerate(cells) if not isinstance(cell, str) or trim(cell)}


def _is_quantity(cell: Cell) -> bool:
    return bool(parse_number(cell) or parse_date(cell))


def _names(row: dict[int, Cell]) -> set[str]:
    return {fold_name(trim(str(cell))) for cell in row.values()}


def _in_order(row: dict[int, Cell]) -> list[str]:
    return [fold_name(str(cell)) for cell in row.values()]


class Layout:
    def __init__(self, lines: Lines, expected: Sequence[str], names: Sequence[str] = ()) -> None:
        """`names` stand in for a header that the table lacks."""
        self._lines, self._summaries = lines, dict[int, Summary | None]()
        self._outsize: dict[tuple[int, int], bool] = {}
        """Each pass over the file asks about the same rows."""
        head = list(islice(((n, row) for n, cells in lines() if (row := _narrow(cells))), _HEAD))
        if not head:
            raise BadInput("The file is empty.")
        if names:
            _check_width(len(names), [len(cells) for _, cells in islice(lines(), _HEAD) if cells])
            head.insert(0, (0, dict(enumerate(names))))
        rows = [row for _, row in head]
        wanted = {fold_name(name) for name in (*expected, *names)}
        chosen, body = (0, 1) if names else _find_header(rows, wanted)
        self._header, self._body = rows[chosen], rows[body:]
        self._start = head[body - 1][0]
        self._check_header(head[chosen][0], head[:chosen], wanted)
        self.skipped = {
            number: "title line"
            if number < head[chosen][0] and 2 * len(row) <= len(self._header)
            else "second header"
            for number, row in head[:body]
            if row is not self._header
        }
        # A column with neither a name nor values is a margin.
        used = set(self._header).union(*(row for row in self._body if len(row) > 1))
        self._places = [n for n in range(max(self._header) + 1) if n in used]
        self.headers = [self._header.get(n, "") for n in self._places]
        self._names = _names(self._header)
        self._first_name = str(self.headers[0]).casefold().strip()

    def _check_header(
        self, number: int, above: Sequence[tuple[int, dict[int, Cell]]], wanted: set[str]
    ) -> None:
        if not wanted & _names(self._header):
            below = self._body[0] if self._body else self._header
            quantities = [n for n, cell in below.items() if _is_quantity(cell)]
            cells = [self._header.get(n, "") for n in quantities]
            if (
                any(map(_is_quantity, cells))
                and all(_is_quantity(cell) or is_among(cell, NO_QUANTITY) for cell in cells)
                and 2 * sum(map(_is_quantity, cells)) > len(cells)
            ):
                raise BadInput.of(
                    "Row {number} holds values. Add a header row of column names, or give "
                    "{option.columns} with a file that has one name on each line.",
                    number=number,
                )
        for earlier, row in above:
            wide = len(row) > max(2, 0.7 * len(self._header))
            if wide and sum(map(_is_quantity, row.values())) > 1 and not _is_total(row):
                raise BadInput(
                    f"Row {earlier} may be a loan, but is above the header (row {number})."
                )

    def rows(self) -> Iterator[Entry]:
        """The rows that may be loans: number, one cell for each header, and a fault of shape.

        A row that is too long has its other cells too.
        """
        entries = self._entries()
        head = list(islice(entries, _HEAD))
        sample = list(map(self._headed, head[1:]))
        opens_with_sums = head and self._adds_up(head[0], sample, len(sample), slice(1, None))
        start = 1 if opens_with_sums else 0
        held, count = deque[Entry](), 0
        for entry in chain(head[start:], entries):
            held.append(entry)
            if len(held) > 2:
                count += 1
                yield held.popleft()
        # The sums may be the last row, or be followed by the averages.
        for place, entry in enumerate(held):
            above = slice(start, start + count + place)
            sample = list(map(self._headed, head[above]))
            if self._adds_up(entry, sample, count + place, above):
                for number, cells, fault in list(held)[place + 1 :]:
                    if self._summary((number, cells, fault), sample, above) == "averages":
                        self.skipped[number] = "averages of the loans"
                    else:
                        yield number, cells, fault
                return
            yield entry

    def _adds_up(self, entry: Entry, sample: list[Cells], count: int, others: slice) -> bool:
        number, cells = entry[0], self._headed(entry)
        if (number, count) not in self._outsize:
            self._outsize[number, count] = is_outsize(cells, sample, count)
        summary = self._summary(entry, sample, others) if self._outsize[number, count] else None
        if summary == "sums of subtotals":
            raise BadInput(
                f"Row {number} adds up the loans, and rows of subtotals with no label stand among "
                'them. Remove those rows, or write "Total" in their first cell.'
            )
        if summary == "sums":
            self.skipped[number] = "sums of the loans"
        return summary == "sums"

    def _summary(self, entry: Entry, sample: list[Cells], others: slice) -> Summary | None:
        def rows() -> Iterator[Cells]:
            return map(self._headed, islice(self._entries(), others.start, others.stop))

        if entry[0] not in self._summaries:
            self._summaries[entry[0]] = summary_in(self._headed(entry), sample, rows)
        return self._summaries[entry[0]]

    def _headed(self, entry: Entry) -> Cells:
        return entry[1][: len(self._places)]

    def _entries(self) -> Iterator[Entry]:
        places, width = self._places, self._places[-1] + 1
        whole = len(places) == width
        for number, cells in self._lines():
            if number <= self._start:
                continue
            if not (whole and len(cells) == width and self._opens_a_loan(cells)):
                if not (row := _filled_cells(cells)):
                    continue
                if reason := self._why_not_data(row, short=len(cells) < width):
                    self.skipped[number] = reason
                    limits.check(len(self.skipped), limits.MAX_SKIPPED, "rows that are no loans")
                    continue
                fault = None
                if len(cells) < width:
                    fault = f"has {len(cells)} cells where the header has {width}"
                elif stray := row.keys() - places:
                    fault = f"has a value in cell {min(stray) + 1}, which has no header"
                beyond = range(width, max(row) + 1)
                yield number, [row.get(n, "") for n in (*places, *beyond)], fault
            else:
                yield number, cells, None

    def _opens_a_loan(self, cells: Sequence[Cell]) -> bool:
        """A quick test that spares most rows the slow ones."""
        first = cells[0]
        if not isinstance(first, str) or first.isdigit():
            return True
        plain = first[:1].isalnum() and " " not in first and not _TOTAL_OF.match(first)
        return plain and first.casefold() != self._first_name

    def _why_not_data(self, row: dict[int, Cell], short: bool) -> str | None:
        place, first = next(iter(row.items()))
        label = trim(str(first))
        if fold_name(label) in self._names and _names(row) == self._names:
            if _in_order(row) != _in_order(self._header):
                raise BadInput("The header comes again in another order. Send each table alone.")
            return "repeated header" if len(row) > 1 else None
        if all(_RULE.fullmatch(trim(str(cell))) for cell in row.values()):
            return "divider"
        if len(row) == 1 and place <= self._places[0] and (short or len(self._places) > 2):
            if _TOTAL_OF.search(label):
                return "total"
            return "divider" if _PROSE.search(label) else None
        return "total" if len(row) > 1 and _is_total(row) and self._stands_out(row) else None

    def _stands_out(self, row: dict[int, Cell]) -> bool:
        """`Total` may be a category and `Total Oil` a firm, in rows like their neighbours."""
        place, label = next(iter(row.items()))
        others = [other for other in self._body if other != row]
        counts = Counter(n for other in others for n in other)
        usual = [n for n, count in counts.items() if count > 0.7 * len(others)]
        gaps = sum(n not in row for n in usual)
        if 3 * gaps >= len(usual):
            return True
        neighbours = [trim(str(other[place])) for other in others if place in other]
        if _TOTAL.fullmatch(trim(str(label))):
            return gaps > 0 or trim(str(label)) not in neighbours
        return gaps > 0 and not any(" " in cell for cell in neighbours)


def _check_width(named: int, widths: Sequence[int]) -> None:
    [(usual, _)] = Counter(widths).most_common(1)
    if usual != named:
        raise BadInput.of(
            "{option.columns} gives {named} names, but most rows have {usual} cells.",
            named=named,
            usual=usual,
            field="columns",
        )


def _narrow(cells: Sequence[Cell]) -> dict[int, Cell]:
    row = _filled_cells(cells)
    limits.check(max(row, default=0) + 1, limits.MAX_COLUMNS, "columns")
    return row


def _is_total(row: dict[int, Cell]) -> bool:
    label, *others = row.values()
    return _TOTAL_OF.search(trim(str(label))) is not None and all(
        parse_number(cell) or is_among(cell, NO_QUANTITY) or fault_of(cell) for cell in others
    )


def _find_header(rows: list[dict[int, Cell]], wanted: set[str]) -> tuple[int, int]:
    """Which of the first rows is the header, and at which one the body starts."""
    matches = [len(wanted & _names(row)) for row in rows]
    if max(matches) > 1:
        first = matches.index(max(matches))
    else:
        # The table's last column, leaving aside the few rows that have a cell too many.
        reach = min(nlargest(2 + len(rows) // 10, (max(row) for row in rows)))
        spanning = [n for n, row in enumerate(rows) if max(row) >= reach]
        size = sorted(len(rows[n]) for n in spanning)[len(spanning) // 2]
        first = next(n for n in spanning if len(rows[n]) >= min(size, max(2, 0.6 * size)))
    end = first + 1
    while end < min(first + 3, len(rows)) and _is_heading(rows[end], rows[end + 1 :]):
        end += 1

    def merit(n: int) -> tuple[int, int]:
        return matches[n], sum(not _PLACEHOLDER.fullmatch(name) for name in _names(rows[n]))

    return max(range(first, end), key=merit), end


def _is_heading(row: dict[int, Cell], below: list[dict[int, Cell]]) -> bool:
    """Whether it has only units, or words over the numbers and nothing that the loans have."""
    words = {n: cell for n, cell in row.items() if not is_among(cell, NO_QUANTITY)}
    if any(_is_quantity(word) or _RULE.fullmatch(str(word)) for word in words.values()):
        return False
    numeric = bool(below) and any(map(_is_quantity, below[0].values()))
    if numeric and all(is_unit(str(word)) for word in words.values()):
        return bool(words) or any(
            is_among(cell, NO_QUANTITY - MISSING_WORDS) for cell in row.values()
        )
    over_quantities = 0
    for n, word in words.items():
        column = [other[n] for other in below[:20] if n in other and other != row]
        if word in column:
            return False
        if 2 * sum(map(_is_quantity, column)) > len(column):
            over_quantities += 1
    return over_quantities > 1
