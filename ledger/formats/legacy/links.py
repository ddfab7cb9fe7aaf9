"""Format 1 has no transparency log, so only consecutive headers can link its evidence."""

from collections.abc import Callable, Iterator, Sequence

from scoretrail.ledger.errors import IntegrityFailure, TooLarge, Unavailable
from scoretrail.ledger.formats.bundle import Anchoring
from scoretrail.ledger.formats.checkpoint import Checkpoint, Head
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.transparency import MAX_LINK_BYTES, unhexed

Fetch = Callable[[int, int], list[bytes]]
"""Gives some of the headers from one block to another, starting with the first."""


def headers_between(
    fetch: Fetch, kept: Sequence[Checkpoint], packed: Sequence[Anchoring]
) -> list[bytes]:
    """They lead from later evidence to a checkpoint of format 1, and from such a bundle to all."""
    later = [each for each in packed if each.setbacks is not None]
    has_former_bundle = len(later) < len(packed)
    checkpoints = [*kept, *(each.checkpoint for each in packed)]
    ends = [each.head for each in checkpoints if has_former_bundle or not each.log_head]
    blocks = [read_header(header).number for each in later for header in unhexed(each.headers)]
    blocks += [end.block for end in ends]
    first, last = min(blocks), max(blocks)
    headers = []
    for header in _linked(fetch, first, last, ends):
        if 2 * len(header) * (last - first) > MAX_LINK_BYTES:
            raise TooLarge(
                f"A link for format 1 needs every header from block {first:,} to {last:,}, which "
                "is past the limit of its size. Give that checkpoint to an audit."
            )
        headers.append(header)
    return headers


def require_extended(fetch: Fetch, earlier: Head, later: Head) -> None:
    for _ in _linked(fetch, earlier.block, later.block, [earlier, later]):
        pass  # There may be millions, so none is kept.


def _linked(fetch: Fetch, first: int, last: int, ends: Sequence[Head]) -> Iterator[bytes]:
    """Each header in turn. After the last, raises IntegrityFailure unless all `ends` were met."""
    number, parent, findings = first, None, []
    while number <= last and (page := fetch(number, last)):
        for encoded in page[: last + 1 - number]:
            header = read_header(encoded)
            if header.number != number or parent not in (None, header.parent):
                raise Unavailable("The chain's headers do not link up. Try again.")
            for end in ends:
                if end.block == number and end.hash != header.hash.hex():
                    findings.append(end.fork(header.hash))
            number, parent = number + 1, header.hash
            yield encoded
    findings += [end.rollback(number - 1) for end in ends if end.block >= number]
    if findings:
        raise IntegrityFailure(findings)
