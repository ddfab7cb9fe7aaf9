"""A checkpoint: the operator's signed statement of a registry, its chain's head and its log.

It protects whoever keeps it. The signature only lets them prove that the operator gave it out.
"""

import codecs
from contextlib import suppress
from typing import Annotated, Literal, Self

from eth_hash.auto import keccak
from pydantic import Field, model_validator

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.blocks import Address, Count, Registry, Signature
from scoretrail.ledger.formats.documents import read_document, require_log_parts
from scoretrail.ledger.formats.encoding import canonical, omitted_if_default, tag
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.formats.signatures import address_of, sign, signer_of
from scoretrail.ledger.formats.transparency import Tail
from scoretrail.ledger.frozen import Frozen

MAX_BYTES = 1 << 20


class Successor(Frozen):
    key: Address
    endorsement: Signature
    """The signature with which the key before it named this one."""


class Head(Frozen):
    block: Count
    hash: Hash

    def rollback(self, head: int) -> Finding:
        message = "The chain ends before the checkpoint: history was rolled back."
        return Finding.of("checkpoint-rollback", f"block {self.block}", message, self.block, head)

    def fork(self, observed: bytes) -> Finding:
        message = "The chain has another block than the checkpoint: history was rewritten."
        return Finding.of("checkpoint-fork", f"block {self.block}", message, self.hash, observed)


class Checkpoint(Frozen):
    format: Literal["scoretrail/checkpoint/1", "scoretrail/checkpoint/2"]
    registry: Registry
    successors: Annotated[tuple[Successor, ...], Field(max_length=1000)]
    """The keys that followed the account's first, in order."""
    head: Head
    note: str | None = omitted_if_default(None)
    """The transparency log's own checkpoint, with any cosignatures."""
    tail: Tail | None = omitted_if_default(None)
    signer: Address
    signature: Signature

    @model_validator(mode="after")
    def _check_log(self) -> Self:
        require_log_parts(self.format, [self.note, self.tail])
        if self.tail:
            tree = self.tail.tree()
            if self.log_head != TreeHead(tree.size, tree.root()):
                raise ValueError("the tail does not give the note's root")
        return self

    @property
    def log_head(self) -> TreeHead | None:
        """None for a checkpoint from before the transparency log."""
        return None if self.note is None else Note.parse(self.note).head

    @classmethod
    def make(
        cls,
        registry: Registry,
        successors: tuple[Successor, ...],
        head: Head,
        note: Note,
        tail: Tail,
        key: bytes,
    ) -> Self:
        unsigned = cls(
            format="scoretrail/checkpoint/2",
            registry=registry,
            successors=successors,
            head=head,
            note=str(note),
            tail=tail,
            signer=address_of(key),
            signature="0" * 130,
        )
        return unsigned.model_copy(update={"signature": sign(unsigned.digest(), key).hex()})

    @classmethod
    def read(cls, data: bytes) -> Self:
        """White space and line ends do not matter, so it may travel by mail or on paper."""
        checkpoint = read_document(cls, "checkpoint", data, MAX_BYTES, newest=2)
        checkpoint.require_whole()
        return checkpoint

    def require_whole(self) -> None:
        """For the caller's own checkpoint. If that is damaged, the ledger is not at fault."""
        if not self.is_signed():
            raise BadInput(
                "The checkpoint is damaged: it is not as it was signed. This says nothing about "
                "the ledger. Use another copy of the checkpoint."
            )

    def digest(self) -> bytes:
        return _wallet_digest(canonical(self.model_dump(mode="json", exclude={"signature"})))

    def is_signed(self) -> bool:
        """Whether the registry's account signed it, or a key that the account handed over to."""
        key = self.registry.account
        for successor in self.successors:
            digest = endorsement_digest(self.registry, successor.key)
            if signer_of(digest, bytes.fromhex(successor.endorsement)) != key:
                return False
            key = successor.key
        return key == self.signer == signer_of(self.digest(), bytes.fromhex(self.signature))

    def require_signed(self) -> None:
        """For one that the operator hands over as evidence."""
        if not self.is_signed():
            message = "The checkpoint is not as the registry's account signed it."
            raise IntegrityFailure.of("checkpoint-invalid", f"block {self.head.block}", message)

    def require_agreement(self, other: "Checkpoint") -> None:
        """Refuse two checkpoints that cannot both be true, as far as that shows with no blocks."""
        require_same_registry(self.registry, other.registry)
        shared = min(len(self.successors), len(other.successors))
        if self.successors[:shared] != other.successors[:shared]:
            message = "Two checkpoints have signers of whom neither followed the other."
            raise IntegrityFailure.of("checkpoint-fork", f"block {self.head.block}", message)
        if self.head.block == other.head.block and self.head != other.head:
            raise IntegrityFailure([self.head.fork(bytes.fromhex(other.head.hash))])


def log_head_of(kept: Checkpoint | Note) -> TreeHead | None:
    return kept.head if isinstance(kept, Note) else kept.log_head


def read_kept(data: bytes) -> Checkpoint | Note:
    """An auditor's own checkpoint, or the note in which a witness keeps one."""
    is_json = data.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"{")
    if not is_json:
        with suppress(ValueError):
            return Note.parse(data.decode("utf-8-sig").replace("\r\n", "\n").strip() + "\n")
    return Checkpoint.read(data)


def require_same_registry(pinned: Registry, registry: Registry) -> None:
    """Refuse evidence that speaks of another chain, contract or account than the auditor's."""
    for name, expected in pinned:
        if (observed := getattr(registry, name)) != expected:
            raise IntegrityFailure.of(
                "contract-substituted" if name == "contracts" else "chain-replaced",
                name,
                f"The evidence has another {name.replace('_', ' ')} than the checkpoint.",
                expected,
                observed,
            )


def endorsement_digest(registry: Registry, key: str) -> bytes:
    return _wallet_digest(tag("successor") + canonical([registry.genesis, registry.account, key]))


def _wallet_digest(message: bytes) -> bytes:
    """The hash that EIP-191 signs, so that any Ethereum wallet can check the signature."""
    return keccak(b"\x19Ethereum Signed Message:\n%d%b" % (len(message), message))


def log_fork(kept: TreeHead, observed: bytes | None = None) -> Finding:
    message = "The log has other entries than the checkpoint: history was rewritten."
    return Finding.of("checkpoint-fork", f"log size {kept.size}", message, kept.root, observed)


def log_rollback(kept: TreeHead, size: int) -> Finding:
    message = "The log ends before the checkpoint: history was rolled back."
    return Finding.of("checkpoint-rollback", f"log size {kept.size}", message, kept.root, size)
