"""How release 0.1.0, which wrote format 1, differed in the way it wrote batches and blocks."""

from collections.abc import Iterable

from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.formats.stored import Anchor


def is_in_tape_order(batch: Batch) -> bool:
    """Its batches kept the tape's order, and did not say which of them made up one import."""
    return batch.part is None


def erasure_could_overtake(batches: Iterable[Batch]) -> bool:
    """Whether a snapshot of these batches may honestly hold a record that was already erased.

    The release let an erasure reach the chain between the taking of a snapshot and its commitment.
    """
    return all(map(is_in_tape_order, batches))


def clock_may_have_stood_still(earlier: Anchor, later: Anchor) -> bool:
    """Whether these blocks of an embedded chain may both be dated later than they were made.

    The release never dated a block before its parent. So after the operator's clock had run ahead,
    every block bore the same time until the true time had passed it.
    """
    return earlier.time == later.time
