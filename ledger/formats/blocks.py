"""Blocks as the chain hashes them, and what identifies a registry on a chain."""

from typing import Annotated, NamedTuple

from eth_hash.auto import keccak
from pydantic import Field, StringConstraints

from scoretrail.contracts.builds import (
    GENERAL,
    NAMES,
    Build,
    ContractName,
    RegistryName,
    build_with_code,
    current_build,
)
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.frozen import Frozen

Address = Annotated[str, StringConstraints(pattern="^[0-9a-f]{40}$")]
Signature = Annotated[str, StringConstraints(pattern="^[0-9a-f]{130}$")]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class RawBlock(NamedTuple):
    """Consensus encodings, not yet checked against anything."""

    header: bytes
    transactions: tuple[bytes, ...] | None
    """None, as are the receipts, where the header's Bloom filter rules out the registry's logs."""
    receipts: tuple[bytes, ...] | None


class Deployment(Frozen):
    address: Address
    code: Hash
    """The SHA-256 of the compiled creation code."""


class Registry(Frozen):
    """Where the contracts live, and who we are there. All of it is public."""

    embedded: bool
    chain_id: Count
    genesis: Hash
    first_block: Count
    """No earlier block concerns the registry."""
    admin: Address
    """The principal that deployed the contracts."""
    account: Address
    """This installation's principal: the address of its first key."""
    contracts: Annotated[dict[RegistryName, Deployment], Field(min_length=len(NAMES))]

    @property
    def addresses(self) -> dict[RegistryName, str]:
        return {name: deployment.address for name, deployment in self.contracts.items()}

    @property
    def installation(self) -> str:
        """The topic that marks this installation's general entries, which have no fixed address."""
        return keccak(bytes.fromhex(self.addresses["RecordRegistry"] + self.account)).hex()

    @property
    def markers(self) -> tuple[str, ...]:
        """A block concerns this installation only if its Bloom filter holds one of these."""
        return (*self.addresses.values(), self.installation)

    def recipient(self, contract: ContractName) -> str:
        """Where a call is sent. A general entry goes to no address, since it is creation code."""
        return "" if contract == GENERAL else self.addresses[contract]

    def build(self, contract: ContractName) -> Build:
        """The released build that the registry runs."""
        if contract == GENERAL:
            return current_build(GENERAL)
        deployment = self.contracts[contract]
        if build := build_with_code(contract, deployment.code):
            return build
        message = f"The {contract}'s code is that of no release of scoretrail up to this one."
        raise IntegrityFailure.of("contract-substituted", f"0x{deployment.address}", message)

    def creation_code(self, contract: RegistryName) -> bytes:
        """The data of the transaction that deploys `contract`."""
        arguments = [self.admin]
        if place := NAMES.index(contract):
            arguments.append(self.contracts[NAMES[place - 1]].address)
        words = "".join(address.zfill(64) for address in arguments)
        return self.build(contract).bytecode + bytes.fromhex(words)
