"""A column that later tapes keep changing was not known at application."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson

from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.verify.snapshots import AmendedValues

_FEWEST, _SHARE = 10, 0.05


def changing_columns(schema: Schema, amendments: Sequence[AmendedValues]) -> dict[str, str]:
    """The features that several tapes changed, or one tape that also brought outcomes.

    One correction of a column, or filling it in for the first time, does not count.
    """
    amended, target = Counter[int](), schema.name("target") or ""
    changed: dict[str, Counter[int]] = defaultdict(Counter)
    for number, earlier, later in amendments:
        before, after = orjson.loads(earlier), orjson.loads(later)
        amended[number] += 1
        for name in {*before, target}:
            changed[name][number] += before.get(name) != after.get(name)
    found = {}
    for column in schema.columns:
        counts = changed[column.name]
        tapes = [n for n in counts if counts[n] >= max(_FEWEST, _SHARE * amended[n])]
        with_outcomes = any(changed[target][n] and counts[n] > 0.2 * amended[n] for n in tapes)
        if column.role == "feature" and not column.confirmed and (tapes[1:] or with_outcomes):
            found[column.name] = "later tapes change it, so it was not known at application"
    return found
