"""A checkpoint: the operator's signed statement of a registry and its chain's head.

It protects whoever keeps it. The signature only lets them prove that the operator gave it out.
"""

from typing import Annotated, Literal, Self

from eth_hash.auto import keccak
from pydantic import Field

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.blocks import Address, Count, Registry, Signature
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import canonical, tag
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.formats.signatures import address_of, sign, signer_of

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
        checkpoint.require_signed()
        return checkpoint

    def digest(self) -> bytes:
        return _personal(canonical(self.model_dump(mode="json", exclude={"signature"})))

    def require_signed(self) -> None:
        key, endorsed = self.registry.account, True
        for successor in self.successors:
            digest = endorsement_digest(self.registry, successor.key)
            endorsed &= signer_of(digest, bytes.fromhex(successor.endorsement)) == key
            key = successor.key
        if not endorsed or not key == self.signer == signer_of(
            self.digest(), bytes.fromhex(self.signature)
        ):
            message = "The checkpoint is not as the registry's account signed it."
            subject = f"block {self.head.block}"
            raise IntegrityFailure.of("checkpoint-invalid", subject, message)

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
