"""Makes the link between checkpoints and bundles, from a home or from its server."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from scoretrail.ledger.errors import IntegrityFailure, TooLarge, Unavailable
from scoretrail.ledger.formats.bundle import Anchoring, Bundle
from scoretrail.ledger.formats.checkpoint import (
    Checkpoint,
    Head,
    log_fork,
    log_head_of,
    log_rollback,
    read_kept,
)
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.formats.receipt import Receipt, is_receipt
from scoretrail.ledger.formats.transparency import MAX_LINK_BYTES, Link, hexes, unhexed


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
    # Format 1 knows no log. Headers must lead from the evidence to a checkpoint of that format,
    # and from a bundle of that format to every checkpoint.
    has_old = any(each.setbacks is None for each in packed)
    ends = [c.head for c in everything if isinstance(c, Checkpoint) and (has_old or not c.log_head)]
    shown = (header for e in packed if e.setbacks is not None for header in unhexed(e.headers))
    blocks = [*(read_header(header).number for header in shown), *(end.block for end in ends)]
    headers = _headers(lender, min(blocks), max(blocks), ends)
    return found.model_copy(update={"headers": hexes(headers)})


def require_extended(lender: Lender, earlier: Checkpoint, later: Checkpoint) -> None:
    """Refuse a later checkpoint unless the lender shows that it extends an earlier one."""
    earlier.require_agreement(later)
    if later.head.block < earlier.head.block:
        raise IntegrityFailure([earlier.head.rollback(later.head.block)])
    if earlier.log_head:
        link(lender, [earlier, later])
    else:
        _headers(
            lender, earlier.head.block, later.head.block, [earlier.head, later.head], keep=False
        )


def _headers(
    lender: Lender, first: int, last: int, ends: Sequence[Head], *, keep: bool = True
) -> list[bytes]:
    headers, number, parent, forks = list[bytes](), first, None, []
    while number <= last and (page := lender.headers(number, last)):
        if keep and 2 * len(page[0]) * (last - first) > MAX_LINK_BYTES:
            raise TooLarge(
                f"A link for format 1 needs every header from block {first:,} to {last:,}, which "
                "is past the limit of its size. Give that checkpoint to an audit."
            )
        for header in map(read_header, page[: last + 1 - number]):
            if header.number != number or parent not in (None, header.parent):
                raise Unavailable("The chain's headers do not link up. Try again.")
            forks += [
                e.fork(header.hash)
                for e in ends
                if e.block == number and e.hash != header.hash.hex()
            ]
            number, parent = number + 1, header.hash
        headers += page * keep
    forks += [end.rollback(number - 1) for end in ends if end.block >= number]
    if forks:
        raise IntegrityFailure(forks)
    return headers
