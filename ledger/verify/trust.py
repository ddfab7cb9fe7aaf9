"""Whether the verifier's own checkpoints, or its keys, vouch for a bundle's or receipt's blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats import ethereum, merkle
from scoretrail.ledger.formats.bundle import Anchoring
from scoretrail.ledger.formats.checkpoint import (
    Checkpoint,
    Head,
    log_fork,
    log_head_of,
)
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.formats.transparency import Link, ProvedLeaf, leaf_prefix, unhexed
from scoretrail.ledger.messages import Message
from scoretrail.ledger.verify import witnesses
from scoretrail.ledger.verify.verdict import Witnessed
from scoretrail.ledger.verify.witnesses import TrustedKeys

Headers = Mapping[int, ethereum.Header]
_ASK = "Ask the lender for the link between them: `scoretrail link`."
_UNLINKED = (
    "Your checkpoint holds this evidence. Nothing here shows that the lender's later history "
    "extends the rest of that checkpoint. A link from `scoretrail link` does."
)


@dataclass(frozen=True)
class Trust:
    """Every part of it must agree with the evidence."""

    checkpoints: Sequence[Checkpoint | Note] = ()
    keys: TrustedKeys | None = None
    links: Sequence[Link] = ()

    def __post_init__(self) -> None:
        if not (self.checkpoints or self.keys):
            raise BadInput(
                Message(
                    "Give a checkpoint of your own ({option.checkpoints}), or the log's key "
                    "({option.log})."
                )
            )
        witnesses.require_whole(self.checkpoints, self.keys)

    def described(self) -> Iterator[str]:
        for each in self.checkpoints:
            if isinstance(each, Checkpoint):
                yield f"checkpoint at block {each.head.block}, {each.head.hash}"
            else:
                yield f"checkpoint at log size {each.head.size}, {each.head.root.hex()}"
        if self.keys:
            yield f"log {self.keys.log}"
            yield from (f"witness {key}" for key in self.keys.witnesses)


class Vouching:
    """Raises IntegrityFailure for a contradiction, and lists in `open` what cannot be settled.

    `leaves` are already proved to be in the evidence's own log. Format 1 has none.
    """

    def __init__(
        self, trust: Trust, evidence: Anchoring, headers: Headers, leaves: Sequence[ProvedLeaf]
    ) -> None:
        self.open: list[Finding] = []
        self.limits: list[str] = []
        self.witnessed: list[Witnessed] = []
        self._trust, self._evidence, self._headers, self._leaves = trust, evidence, headers, leaves
        self._own = evidence.checkpoint.log_head
        self._size = max((leaf.position + 1 for leaf in leaves), default=0)
        """Of the smallest log that holds all the evidence."""
        self._kept = [each for each in trust.checkpoints if isinstance(each, Checkpoint)]
        for one, other in combinations([*self._kept, evidence.checkpoint], 2):
            one.require_agreement(other)
        self._chains = [linked_headers(link.headers) for link in trust.links if link.headers]
        if trust.keys:
            self._by_keys(trust.keys)

    def require_covered(self, block: int) -> None:
        """`block` is that of the newest event. Keys or a checkpoint must vouch for it."""
        covers, heads, keys = False, [], self._trust.keys
        for each in self._trust.checkpoints:
            if self._own and (head := log_head_of(each)):
                heads.append(head)
                covers |= head.size >= self._size
            elif isinstance(each, Checkpoint):
                self._by_headers(each.head)
                covers |= each.head.block >= block
            else:
                self._leave_open("checkpoint-too-new", each.origin, "The bundle has format 1.")
        is_too_old = not (covers or keys or self.open)
        if self._own and heads:
            self._by_log(self._own, heads)
        if is_too_old:  # A link would not help.
            message = f"The evidence goes up to block {block}, which is newer than the checkpoint."
            self.open = [Finding.of("checkpoint-too-old", f"block {block}", message)]
        self.limits += witnesses.remarks(keys, self.witnessed, covers)
        if not keys:
            self.limits += witnesses.restarts(
                (self._evidence.checkpoint.note or "").splitlines()[:1]
            )

    def _by_keys(self, keys: TrustedKeys) -> None:
        if self._own is None:
            message = "The bundle has format 1, which keys cannot vouch for. Ask for it again."
            self._leave_open(witnesses.UNWITNESSED, keys.log.name, message)
            return
        notes = keys.signed([Note.parse(self._evidence.checkpoint.note or "")])
        notes += [
            n
            for each in self._evidence.cosigned or ()
            if keys.log.signed(n := Note.parse(each.note))
        ]
        self.witnessed, lacking = keys.earliest(notes, self._size)
        self.open += lacking

    def _by_log(self, own: TreeHead, heads: Sequence[TreeHead]) -> None:
        """Each must be shown to be an earlier state of a larger one, up to the largest."""
        tails = (each.tail for each in (*self._kept, self._evidence.checkpoint))
        views = [each.roots() for each in tails if each]
        views += [each.roots() for each in self._trust.links]
        ordered = sorted({own, *heads})
        linked = {one for one, later in combinations(ordered, 2) if _extends(views, one, later)}
        for head in ordered[:-1]:
            if head in linked:
                continue
            if head == own or own != ordered[-1]:
                message = f"The checkpoint is newer than the evidence. {_ASK}"
                self._leave_open("checkpoint-too-new", f"log size {ordered[-1].size}", message)
                return
            if self._holds_leaves(head) and len(set(heads)) == 1:
                self.limits.append(_UNLINKED)
            else:
                message = f"The checkpoint is much older than the evidence was packed. {_ASK}"
                self._leave_open("checkpoint-too-old", f"log size {head.size}", message)

    def _holds_leaves(self, head: TreeHead) -> bool:
        """A leaf's path leads through the peak that it had in every earlier tree."""
        tails = (each.tail for each in self._kept if each.tail and each.log_head == head)
        if (tail := next(tails, None)) is None:
            return False
        peaks = dict(zip(merkle.full_subtrees((0, head.size)), tail.tree().peaks, strict=True))
        prefix = leaf_prefix(self._evidence.checkpoint.registry)
        for leaf in self._leaves:
            node = leaf.hash(prefix, self._evidence.setbacks or ())
            for (start, end), peak in peaks.items():
                path = unhexed(leaf.path)[: (end - start).bit_length() - 1]
                place = leaf.position - start
                if 0 <= place < end - start and not merkle.includes(
                    peak, end - start, place, node, path
                ):
                    raise IntegrityFailure([log_fork(head)])
        return head.size >= self._size

    def _by_headers(self, kept: Head) -> None:
        """Where one side has format 1, headers must lead from the evidence to the checkpoint."""
        own = self._headers
        needed = [max(own)] if self._own is None else list(own)
        for chain in [own] * (self._own is None) + self._chains:
            hashes = {min(chain) - 1: chain[min(chain)].parent}
            hashes |= {number: header.hash for number, header in chain.items()}
            if not {kept.block, *needed} <= hashes.keys():
                continue
            differing = [hashes[n] for n in needed if hashes[n] != own[n].hash]
            if hashes[kept.block].hex() == kept.hash and not differing:
                return
            if hashes[kept.block].hex() == kept.hash or not differing:
                raise IntegrityFailure([kept.fork((*differing, hashes[kept.block])[0])])
        if self._own is None and kept.block < min(own) - 1:
            message = (
                f"The evidence starts at block {min(own)}, after the checkpoint, so the two cannot "
                "be compared. Leave that checkpoint out, and give it to an audit."
            )
            self._leave_open("checkpoint-too-old", f"block {kept.block}", message)
        else:
            code = "checkpoint-too-new" if self._own is None else "checkpoint-too-old"
            message = f"The {'bundle' if self._own is None else 'checkpoint'} has format 1. {_ASK}"
            self._leave_open(code, f"block {kept.block}", message)

    def _leave_open(self, code: str, subject: str, message: str) -> None:
        self.open.append(Finding.of(code, subject, message))


def _extends(views: Sequence[Mapping[int, bytes]], earlier: TreeHead, later: TreeHead) -> bool:
    """Each view has the roots of one history by their sizes. One that sides with only one forks."""
    is_shown = False
    for view in [dict([later]), *views]:
        if earlier.size in view and later.size in view:
            agreed = [view[head.size] == head.root for head in (earlier, later)]
            if any(agreed) and not all(agreed):
                kept = earlier if agreed[1] else later
                raise IntegrityFailure([log_fork(kept, view[kept.size])])
            is_shown |= all(agreed)
    return is_shown


def linked_headers(encoded: Sequence[str]) -> dict[int, ethereum.Header]:
    """Raises IntegrityFailure unless each follows from the one before it."""
    headers = [ethereum.read_header(header) for header in unhexed(encoded)]
    for earlier, later in pairwise(headers):
        if (later.parent, later.number) != (earlier.hash, earlier.number + 1):
            message = "The headers do not link up."
            raise IntegrityFailure.of("chain-broken", f"block {earlier.number}", message)
    return {header.number: header for header in headers}
