"""Hides a model's erased test rows among others, since its report still counts them.

The report less the remaining rows would be the erased rows, with their groups, PDs and outcomes.
So more rows are left out with them. Those are drawn without regard to any value, and each missing
row is then as likely to be an erased one as any other. The draw follows from the records' salts,
so asking again gives the same rows, and nothing can be averaged away.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.encoding import tag
from scoretrail.ledger.verify.records import Version
from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.core.statistics import among
from scoretrail.pipeline.services.loans.held_out import ModelTest

WITHHELD = 19
"""A single erased row is then one of twenty."""
_TAG = tag("withheld-row")


def disclosable(test: ModelTest) -> ModelTest:
    """The test with only the rows that may be shown beside its report."""
    test = _with_applications_withheld(test)
    if not test.erased:
        return test
    rows = test.rows
    if len(rows.bad) <= WITHHELD:
        raise BadInput(
            f"Only {len(rows.bad)} of the model's test rows are not erased. Beside its report, "
            "so few would tell of the erased ones."
        )
    kept = _kept(test.records)
    shown = replace(
        rows,
        places=rows.places[kept],
        bad=rows.bad[kept],
        pds=rows.pds[kept],
        folds=rows.folds[kept],
        challengers={name: pds[kept] for name, pds in rows.challengers.items()},
        weights=among(rows.weights, kept),
        dates=None if rows.dates is None else rows.dates[kept],
        segments=rows.segments[kept],
        protected=rows.protected[kept],
    )
    return replace(test, rows=shown, withheld=WITHHELD)


def _with_applications_withheld(test: ModelTest) -> ModelTest:
    """Applications that were never booked are hidden among their own kind."""
    beside = test.rows.applications
    if beside is None or not test.erased_applications:
        return test
    shown = None
    if len(beside.places) > WITHHELD:
        shown = beside.only(_kept([test.snapshot.applications[place] for place in beside.places]))
    return replace(test, rows=replace(test.rows, applications=shown))


def _kept(records: Sequence[Version]) -> Flags:
    lots = [sha256(_TAG + (record.salt or b"")).digest() for record in records]
    last = sorted(lots)[WITHHELD - 1]
    return np.array([lot > last for lot in lots])
