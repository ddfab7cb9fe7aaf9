"""A reconciliation as a page, and its items as CSV."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from scoretrail.ledger.pages.templates import environment
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline.services.reconciliation.figures import KINDS, Item, Reconciliation

MOST_SHOWN = 200
"""Of each kind. The CSV and the JSON have them all."""
NUMBERS = ("version", "row", "try", "size")
_HEADERS = (
    *("uid", "version", "booked", "row", "try", "decision_id", "decided", "outcome"),
    *("column", "decided_value", "found_value", "size", "note"),
)
_TEMPLATES = environment(Path(__file__).parent)
_TEMPLATES.filters["quoted"] = shlex.quote


def render(result: Reconciliation) -> str:
    template = _TEMPLATES.get_template("reconciliation.html")
    return template.render(r=result, kinds=KINDS, most=MOST_SHOWN)


def write_items(result: Reconciliation, out: TextIO) -> None:
    """An item has a row for each column that differs, in each of its tries."""
    names = list(dict.fromkeys(name for item in result.items for name in item.key))
    rows = (
        [item.kind, "yes" if KINDS[item.kind].is_exception else "no", *map(item.key.get, names), *e]
        for item in result.items
        for e in _lines(item)
    )
    write_csv(out, ["kind", "exception", *(f"key:{name}" for name in names), *_HEADERS], rows)


def _lines(item: Item) -> Iterator[list[object]]:
    tries: list[tuple[Any, ...]] = [
        (n, e.decision_id, e.time, e.outcome, e.changes) for n, e in enumerate(item.tries, 1)
    ]
    alone = None, item.decision_id, item.decided, item.outcome, item.differences
    for number, id, time, outcome, differences in tries or [alone]:
        about = [item.uid, item.version, item.booked, item.row, number, id]
        about += [time and f"{time:%Y-%m-%dT%H:%M:%S}Z", outcome]
        cells = [[each.column, each.decided, each.found, each.size] for each in differences]
        for own in cells or [[None] * 4]:
            yield [*about, *own, item.note]
