"""A checkpoint: the operator's signed statement of a registry and its chain's head.

It protects whoever keeps it. The signature only lets them prove that the operator gave it out.
"""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from eth_hash.auto import keccak
from pydantic import Field

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.blocks import Address, Count, Registry, Signature
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import canonical, tag
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.formats.signatures import address_of, sign, signer_of
from scoretrail.ledger.frozen import Frozen

MAX_BYTES = 1 << 20


class Successor(Frozen):
    key: Address
    endorsement: Signature
    """By the key before it."""


class Head(Frozen):
    block: Count
    hash: Hash


class Checkpoint(Frozen):
    format: Literal["scoretrail/checkpoint/1"]
    registry: Registry
    successors: Annotated[tuple[Successor, ...], Field(max_length=1000)]
    """The keys that followed the account's first, in order."""
    head: Head
    signer: Address
    signature: Signature

    @classmethod
    def make(
        cls, registry: Registry, successors: tuple[Successor, ...], head: Head, key: bytes
    ) -> Self:
        unsigned = cls(
            format="scoretrail/checkpoint/1",
            registry=registry,
            successors=successors,
            head=head,
            signer=address_of(key),
            signature="0" * 130,
        )
        return unsigned.model_copy(update={"signature": sign(unsigned.digest(), key).hex()})

    @classmethod
    def read(cls, data: bytes) -> Self:
        """White space and line ends do not matter, so it may travel by mail or on paper."""
        checkpoint = read_document(cls, "checkpoint", data, MAX_BYTES)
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
        return _personal(canonical(self.model_dump(mode="json", exclude={"signature"})))

    def is_signed(self) -> bool:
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
        self.require_registry(other.registry)
        if any(a != b for a, b in zip(self.successors, other.successors, strict=False)):
            message = "Two checkpoints have signers of whom neither followed the other."
            raise IntegrityFailure.of("checkpoint-fork", f"block {self.head.block}", message)
        if self.head.block == other.head.block and self.head != other.head:
            raise IntegrityFailure([self.fork(bytes.fromhex(other.head.hash))])

    def require_extended(
        self, later: "Checkpoint", headers: Callable[[int, int], list[bytes]]
    ) -> None:
        """Refuse a later checkpoint unless its chain holds this one's block.

        `headers` gives some of those from one block to another, starting with the first.
        """
        self.require_agreement(later)
        if later.head.block < self.head.block:
            raise IntegrityFailure([self.rollback(later.head.block)])
        number, hash, forked = self.head.block, bytes.fromhex(self.head.hash), None
        while number < later.head.block and (page := headers(number + 1, later.head.block)):
            for header in map(read_header, page):
                if header.parent != hash and number > self.head.block:
                    raise Unavailable("The chain's headers do not link up. Try again.")
                if header.parent != hash:
                    forked = header.parent
                number, hash = number + 1, header.hash
        if Head(block=number, hash=hash.hex()) != later.head:
            raise Unavailable("The chain's headers do not lead to the new checkpoint. Try again.")
        if forked:
            raise IntegrityFailure([self.fork(forked)])

    def rollback(self, head: int) -> Finding:
        message = "The chain ends before the checkpoint: history was rolled back."
        subject = f"block {self.head.block}"
        return Finding.of("checkpoint-rollback", subject, message, self.head.block, head)

    def require_registry(self, registry: Registry) -> None:
        """Refuse evidence that speaks of another chain, contract or account than this one pins."""
        for name, expected in self.registry:
            if (observed := getattr(registry, name)) != expected:
                raise IntegrityFailure.of(
                    "contract-substituted" if name == "contracts" else "chain-replaced",
                    name,
                    f"The evidence has another {name.replace('_', ' ')} than the checkpoint.",
                    expected,
                    observed,
                )

    def fork(self, observed: bytes) -> Finding:
        return Finding(
            code="checkpoint-fork",
            subject=f"block {self.head.block}",
            message="The chain has another block than the checkpoint: history was rewritten.",
            expected=self.head.hash,
            observed=observed.hex(),
        )


def endorsement_digest(registry: Registry, key: str) -> bytes:
    return _personal(tag("successor") + canonical([registry.genesis, registry.account, key]))


def _personal(message: bytes) -> bytes:
    """EIP-191, so that any Ethereum wallet can check the signature."""
    return keccak(b"\x19Ethereum Signed Message:\n%d%b" % (len(message), message))
