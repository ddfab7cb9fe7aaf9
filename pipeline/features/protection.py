"""Whether a column tells a ground on which a lender may not discriminate."""

import pandas as pd

from scoretrail.ledger.tapes import vocabulary


def why_protected(cells: pd.Series) -> str | None:
    if ground := vocabulary.protected_ground(str(cells.name)):
        return f"named for {ground}"
    if cells.dtype.kind in "fiubM":
        return None
    counts = {str(value): count for value, count in cells.value_counts().items()}
    ground = vocabulary.ground_in_values(counts)
    return f"its values tell {ground}" if ground else None
