"""Ties evidence to a checkpoint by block headers, where one of the two has format 1.

Format 1 has no transparency log. So the only proof that evidence and a checkpoint belong to one
history is a run of consecutive headers that holds both. A bundle of format 1 carries such a run up
to its own checkpoint, and a link can carry another. No run is trusted beyond its hashes.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.checkpoint import Checkpoint, Head
from scoretrail.ledger.formats.ethereum import Header, read_header
from scoretrail.ledger.formats.notes import Note, PublicKey
from scoretrail.ledger.formats.transparency import ASK_FOR_LINK, unhexed

Headers = Mapping[int, Header]
"""By their blocks' numbers."""


def linked_headers(encoded: Sequence[str]) -> dict[int, Header]:
    """Read a run of headers. Raises IntegrityFailure unless each follows the one before it."""
    headers = [read_header(header) for header in unhexed(encoded)]
    for earlier, later in pairwise(headers):
        if later.parent != earlier.hash or later.number != earlier.number + 1:
            message = "The headers do not link up."
            raise IntegrityFailure.of("chain-broken", f"block {earlier.number}", message)
    return {header.number: header for header in headers}


def headers_of_old_bundle(encoded: Sequence[str], first_block: int, end: Head) -> dict[int, Header]:
    """Read its run, which goes from its first event's block to the head of its own checkpoint."""
    headers = linked_headers(encoded)
    last = headers[max(headers)]
    if Head(block=last.number, hash=last.hash.hex()) != end:
        message = "The headers lead elsewhere."
        raise IntegrityFailure.of("chain-broken", f"block {last.number}", message)
    if min(headers) != first_block:
        message = "A block is given twice, out of order or unused."
        raise IntegrityFailure.of("bundle-surplus", "headers", message)
    return headers


def tie_old_bundle(
    own: Headers, kept: Iterable[Checkpoint | Note], log: PublicKey | None, links: Sequence[Headers]
) -> list[Finding]:
    """What cannot be settled between a bundle of format 1 and the verifier's checkpoints or key.

    `own` is the bundle's run of headers, so its last one vouches for all the others.
    """
    unsettled = []
    if log:
        message = "The bundle has format 1, which keys cannot vouch for. Ask for it again."
        unsettled.append(Finding.of("not-witnessed", log.name, message))
    for each in kept:
        if isinstance(each, Note):
            message = "The bundle has format 1."
            unsettled.append(Finding.of("checkpoint-too-new", each.origin, message))
        elif not _is_tied(each.head, [own[max(own)]], [own, *links]):
            unsettled.append(_untied_from_old_bundle(each.head, first_block=min(own)))
    return unsettled


def tie_old_checkpoints(
    own: Headers, kept: Iterable[Checkpoint], links: Sequence[Headers]
) -> list[Finding]:
    """What cannot be settled between later evidence and those checkpoints that have format 1.

    The evidence's headers are not consecutive, so a link must hold every one of them.
    """
    message = f"The checkpoint has format 1. {ASK_FOR_LINK}"
    return [
        Finding.of("checkpoint-too-old", f"block {each.head.block}", message)
        for each in kept
        if each.log_head is None and not _is_tied(each.head, list(own.values()), links)
    ]


def require_resumable(kept: Checkpoint, resumed_block: int) -> None:
    """A resumed audit reads no earlier block, so it can check only an older checkpoint's log."""
    if kept.log_head is None and kept.head.block < resumed_block:
        raise BadInput(
            f"The checkpoint at block {kept.head.block} has format 1, and is older than the "
            "audit that you resume. Leave it out, or audit the whole ledger against it."
        )


def _is_tied(kept: Head, needed: Sequence[Header], runs: Iterable[Headers]) -> bool:
    """Whether one run holds both the checkpoint's block and the evidence's `needed` blocks.

    A run that agrees with one side and contradicts the other proves a fork, which is raised.
    """
    for run in runs:
        hashes = {number: header.hash for number, header in run.items()}
        hashes[min(run) - 1] = run[min(run)].parent
        if kept.block not in hashes or any(header.number not in hashes for header in needed):
            continue
        has_checkpoint = hashes[kept.block].hex() == kept.hash
        differing = [hashes[each.number] for each in needed if hashes[each.number] != each.hash]
        if has_checkpoint and not differing:
            return True
        if has_checkpoint:
            raise IntegrityFailure([kept.fork(differing[0])])
        if not differing:
            raise IntegrityFailure([kept.fork(hashes[kept.block])])
    return False


def _untied_from_old_bundle(kept: Head, first_block: int) -> Finding:
    subject = f"block {kept.block}"
    if kept.block < first_block - 1:  # The first header also names its parent.
        message = (
            f"The evidence starts at block {first_block}, after the checkpoint, so the two cannot "
            "be compared. Leave that checkpoint out, and give it to an audit."
        )
        return Finding.of("checkpoint-too-old", subject, message)
    return Finding.of("checkpoint-too-new", subject, f"The bundle has format 1. {ASK_FOR_LINK}")
