"""Blocks as the chain hashes them, and what identifies a registry on a chain."""

from dataclasses import dataclass

from scoretrail.contracts.artefact import NAMES, Name, artefact
from scoretrail.ledger.formats.frozen import Frozen


@dataclass(frozen=True)
class RawBlock:
    """Consensus encodings, not yet checked against anything."""

    header: bytes
    transactions: tuple[bytes, ...]
    receipts: tuple[bytes, ...]


class Registry(Frozen):
    """Where the contracts live. All of it is public; addresses and hashes are bare hexadecimal."""

    chain_id: int
    genesis: str
    admin: str
    addresses: dict[Name, str]

    def creation_code(self, contract: Name) -> bytes:
        """The data of the transaction that deploys `contract`."""
        arguments = [self.admin]
        if place := NAMES.index(contract):
            arguments.append(self.addresses[NAMES[place - 1]])
        return artefact(contract).bytecode + bytes.fromhex("".join(a.zfill(64) for a in arguments))
