"""Makes the link between checkpoints and bundles, from a home or from its server."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.bundle import Anchoring, Bundle
from scoretrail.ledger.formats.checkpoint import (
    Checkpoint,
    log_fork,
    log_head_of,
    log_rollback,
    read_kept,
)
from scoretrail.ledger.formats.legacy import links as former_links
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.formats.receipt import Receipt, is_receipt
from scoretrail.ledger.formats.transparency import Link, hexes


class Lender(Protocol):
    def checkpoint(self) -> Checkpoint: ...

    def consistency(self, sizes: Iterable[int]) -> Link:
        """From each of these sizes of the log to its present one."""

    def headers(self, first: int, last: int) -> list[bytes]:
        """Some of those from one block to another, starting with the first."""


def read_linkable(data: bytes) -> Checkpoint | Note | Anchoring:
    if is_receipt(data):
        return Receipt.read(data)[0]
    return Bundle.read(data) if b'"scoretrail/bundle/' in data else read_kept(data)


def link(
    lender: Lender, kept: Sequence[Checkpoint | Note], packed: Sequence[Anchoring] = ()
) -> Link:
    """Raises IntegrityFailure unless the lender's history extends every one of them."""
    everything = [*kept, *(each.checkpoint for each in packed)]
    heads = [head for each in everything if (head := log_head_of(each))]
    found = lender.consistency(head.size for head in heads)
    for head in heads:
        if head.size > found.size:
            raise IntegrityFailure([log_rollback(head, found.size)])
        if (observed := found.roots().get(head.size)) is None:
            raise Unavailable("The lender's link leaves a checkpoint out. Try again.")
        if observed != head.root:
            raise IntegrityFailure([log_fork(head, observed)])
    if len(heads) == len(everything):
        return found
    checkpoints = [each for each in kept if isinstance(each, Checkpoint)]
    headers = former_links.headers_between(lender.headers, checkpoints, packed)
    return found.model_copy(update={"headers": hexes(headers)})


def require_extended(lender: Lender, earlier: Checkpoint, later: Checkpoint) -> None:
    """Refuse a later checkpoint unless the lender shows that it extends an earlier one."""
    earlier.require_agreement(later)
    if later.head.block < earlier.head.block:
        raise IntegrityFailure([earlier.head.rollback(later.head.block)])
    if earlier.log_head:
        link(lender, [earlier, later])
    else:
        former_links.require_extended(lender.headers, earlier.head, later.head)
