"""Checks that the verifier's own checkpoints or keys vouch for a bundle or a receipt.

It proves that the evidence and everything that the verifier trusts belong to one history, and that
at least one thing that is trusted covers the evidence. A contradiction is raised as a fork. Where
nothing shows either way, the verdict is left incomplete. Links are not trusted, and neither is the
evidence's own checkpoint. It takes from `bundle_proofs` that this checkpoint holds the leaves.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.bundle import Anchoring
from scoretrail.ledger.formats.checkpoint import Checkpoint, log_fork, log_head_of
from scoretrail.ledger.formats.legacy.headers import (
    Headers,
    linked_headers,
    tie_old_bundle,
    tie_old_checkpoints,
)
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.formats.transparency import (
    ASK_FOR_LINK,
    Link,
    ProvedLeaf,
    leaf_prefix,
    unhexed,
)
from scoretrail.ledger.messages import Message
from scoretrail.ledger.verify import witnesses
from scoretrail.ledger.verify.expected import Expected
from scoretrail.ledger.verify.verdict import Witnessed
from scoretrail.ledger.verify.witnesses import TrustedKeys

_Roots = Mapping[int, bytes]
"""The roots that one log had at several sizes, as a checkpoint's tail or a link proves them."""
_UNLINKED = (
    "Your checkpoint holds this evidence. Nothing here shows that the lender's later history "
    "extends the rest of that checkpoint. A link from `scoretrail link` does."
)


@dataclass(frozen=True)
class Trust:
    """What the verifier brings. Every part of it must agree with the evidence."""

    checkpoints: Sequence[Checkpoint | Note] = ()
    keys: TrustedKeys | None = None
    links: Sequence[Link] = ()
    expected: Expected = field(default_factory=Expected)

    def __post_init__(self) -> None:
        if not (self.checkpoints or self.keys):
            raise BadInput(
                Message(
                    "Give a checkpoint of your own ({option.checkpoints}), or the log's key "
                    "({option.log})."
                )
            )
        witnesses.require_whole(self.checkpoints, self.keys)

    @property
    def with_blocks(self) -> list[Checkpoint]:
        """The checkpoints that name a block. A witness's note names only a state of the log."""
        return [each for each in self.checkpoints if isinstance(each, Checkpoint)]

    @property
    def kept_size(self) -> int:
        """That of the log in the newest checkpoint, or 0."""
        return max((head.size for head in map(log_head_of, self.checkpoints) if head), default=0)

    def described(self) -> Iterator[str]:
        for each in self.checkpoints:
            if isinstance(each, Checkpoint):
                yield f"checkpoint at block {each.head.block}, {each.head.hash}"
            else:
                yield f"checkpoint at log size {each.head.size}, {each.head.root.hex()}"
        if self.keys:
            yield f"log {self.keys.log}"
            yield from (f"witness {key}" for key in self.keys.witnesses)


@dataclass
class Vouched:
    """The evidence is vouched for if nothing is unsettled."""

    unsettled: list[Finding] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    witnessed: list[Witnessed] = field(default_factory=list)


def vouch(
    trust: Trust,
    evidence: Anchoring,
    headers: Headers,
    leaves: Sequence[ProvedLeaf],
    last_block: int,
) -> Vouched:
    """`last_block` is that of the evidence's newest event. Raises IntegrityFailure for a fork."""
    for one, other in combinations([*trust.with_blocks, evidence.checkpoint], 2):
        one.require_agreement(other)
    links = [linked_headers(link.headers) for link in trust.links if link.headers]
    keys, own_head = trust.keys, evidence.checkpoint.log_head
    vouched = Vouched()
    if own_head is None:
        is_covered = any(each.head.block >= last_block for each in trust.with_blocks)
        log_key = keys.log if keys else None
        by_headers = tie_old_bundle(headers, trust.checkpoints, log_key, links)
        vouched.unsettled += by_headers
    else:
        size = _size_holding(leaves)
        is_covered = any(_covers(each, size, last_block) for each in trust.checkpoints)
        if keys:
            vouched.witnessed, vouched.unsettled = _check_signatures(keys, evidence, size)
        by_headers = tie_old_checkpoints(headers, trust.with_blocks, links)
        vouched.unsettled += by_headers
        _check_one_log(trust, evidence, own_head, leaves, vouched)
    if not is_covered and not keys and not by_headers:
        # This replaces any advice to get a link, which would not help.
        message = f"The evidence goes up to block {last_block}, which is newer than the checkpoint."
        vouched.unsettled = [Finding.of("checkpoint-too-old", f"block {last_block}", message)]
    origin = Note.parse(evidence.checkpoint.note).origin if evidence.checkpoint.note else ""
    vouched.limits += witnesses.limits(keys, origin, vouched.witnessed, has_checkpoint=is_covered)
    return vouched


def _size_holding(leaves: Sequence[ProvedLeaf]) -> int:
    """The size of the smallest log that holds all these leaves."""
    return max((leaf.position + 1 for leaf in leaves), default=0)


def _covers(kept: Checkpoint | Note, size: int, last_block: int) -> bool:
    """Whether a checkpoint was taken after all of the evidence had been recorded."""
    if log_head := log_head_of(kept):
        return log_head.size >= size
    return isinstance(kept, Checkpoint) and kept.head.block >= last_block


def _check_signatures(
    keys: TrustedKeys, evidence: Anchoring, size: int
) -> tuple[list[Witnessed], list[Finding]]:
    """The log's key signed the evidence's checkpoint, and each witness cosigned its leaves."""
    notes = keys.signed([Note.parse(evidence.checkpoint.note or "")])
    earlier = [Note.parse(each.note) for each in evidence.cosigned or ()]
    notes += [note for note in earlier if keys.log.signed(note)]
    return keys.earliest(notes, size)


def _check_one_log(
    trust: Trust,
    evidence: Anchoring,
    own_head: TreeHead,
    leaves: Sequence[ProvedLeaf],
    vouched: Vouched,
) -> None:
    """The evidence's checkpoint and each of the verifier's are states of one growing log."""
    kept = {head for head in map(log_head_of, trust.checkpoints) if head}
    if not kept:
        return
    tails = [each.tail for each in (*trust.with_blocks, evidence.checkpoint) if each.tail]
    proved_roots = [tail.roots() for tail in tails] + [link.roots() for link in trust.links]
    heads = sorted({own_head, *kept})
    unlinked, largest = _unlinked(heads, proved_roots), heads[-1]
    if unlinked and own_head != largest:
        message = f"The checkpoint is newer than the evidence. {ASK_FOR_LINK}"
        finding = Finding.of("checkpoint-too-new", f"log size {largest.size}", message)
        vouched.unsettled.append(finding)
        return
    for head in unlinked:
        # One checkpoint that holds the very leaves will do. Several must be linked to each other.
        if _holds_leaves(trust, head, evidence, leaves) and len(kept) == 1:
            vouched.limits.append(_UNLINKED)
        else:
            message = f"The checkpoint is much older than the evidence was packed. {ASK_FOR_LINK}"
            finding = Finding.of("checkpoint-too-old", f"log size {head.size}", message)
            vouched.unsettled.append(finding)


def _unlinked(heads: Sequence[TreeHead], proved_roots: Sequence[_Roots]) -> list[TreeHead]:
    """Of sorted heads, those before the last that no later one is shown to extend.

    Every pair is compared, since any of them may show a fork.
    """
    pairs = combinations(heads, 2)
    linked = {earlier for earlier, later in pairs if _extends(earlier, later, proved_roots)}
    return [head for head in heads[:-1] if head not in linked]


def _extends(earlier: TreeHead, later: TreeHead, proved_roots: Sequence[_Roots]) -> bool:
    """Whether some log is proved to have had both of these roots.

    Say that a link proves that one log had root A at size 10 and root B at size 20. If `later` is B
    at 20, but `earlier` has another root at 10, then the two cannot be of one log. That is a fork,
    and is raised. So are two different roots at one size.
    """
    is_shown = False
    for roots in [{later.size: later.root}, *proved_roots]:
        if earlier.size not in roots or later.size not in roots:
            continue
        has_earlier = roots[earlier.size] == earlier.root
        has_later = roots[later.size] == later.root
        if has_earlier and has_later:
            is_shown = True
        elif has_later:
            raise IntegrityFailure([log_fork(earlier, roots[earlier.size])])
        elif has_earlier:
            raise IntegrityFailure([log_fork(later, roots[later.size])])
    return is_shown


def _holds_leaves(
    trust: Trust, head: TreeHead, evidence: Anchoring, leaves: Sequence[ProvedLeaf]
) -> bool:
    """Whether the verifier's checkpoint with this head is shown to hold all the leaves."""
    tails = [each.tail for each in trust.with_blocks if each.tail and each.log_head == head]
    if not tails:
        return False
    prefix = leaf_prefix(evidence.checkpoint.registry)
    tree = tails[0].tree()
    for leaf in leaves:
        if _contradicts(tree, leaf, leaf.hash(prefix, evidence.setbacks or ())):
            raise IntegrityFailure([log_fork(head)])
    return head.size >= _size_holding(leaves)


def _contradicts(tree: merkle.Tree, leaf: ProvedLeaf, leaf_hash: bytes) -> bool:
    """Whether an earlier tree has another leaf in this position.

    A full subtree never changes as a tree grows. So the first steps of the leaf's path must lead to
    the peak that stood above the leaf in the earlier tree.
    """
    for (start, end), peak in zip(merkle.full_subtrees((0, tree.size)), tree.peaks, strict=True):
        if start <= leaf.position < end:
            width = end - start
            height = width.bit_length() - 1
            steps = unhexed(leaf.path)[:height]
            return not merkle.includes(peak, width, leaf.position - start, leaf_hash, steps)
    return False
