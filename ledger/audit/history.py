"""What the chain says, taken only from what hashes up to its head.

No contract is called and no state is read: whoever holds the chain's storage can edit those and
leave the head's hash as it was.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from eth_hash.auto import keccak

from scoretrail.contracts.artefact import Name
from scoretrail.ledger.audit import blocks
from scoretrail.ledger.errors import Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.abi import decode_event
from scoretrail.ledger.formats.blocks import RawBlock, Registry
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.stored import Anchor

_KIND_OF_EVENT = {cls.event: kind for kind, cls in KINDS.items()}


@dataclass(frozen=True)
class Event:
    """The commitment of one manifest."""

    id: str
    kind: str
    arguments: dict[str, Any]
    """Those that the manifest must repeat."""
    uids: tuple[bytes, ...]
    versions: tuple[int, ...]
    anchor: Anchor


@dataclass
class History:
    events: dict[str, Event] = field(default_factory=dict)
    """By ID, in the order of the chain."""
    hashes: list[bytes] = field(default_factory=list)
    """Each block's hash, by its number."""

    def of(self, *kinds: str, **arguments: str) -> list[Event]:
        return [
            event
            for event in self.events.values()
            if event.kind in kinds and arguments.items() <= event.arguments.items()
        ]


def event_of(contract: Name, log: blocks.Log, anchor: Anchor) -> Event | None:
    """None for an event that commits no manifest, such as a grant of a role."""
    name, arguments = decode_event(contract, log.topics, log.data)
    if name not in _KIND_OF_EVENT:
        return None
    id, uids = arguments.pop("id"), arguments.pop("uids", ())
    versions = arguments.pop("versions", ())
    if uids:
        arguments["size"] = len(uids)
    return Event(id, _KIND_OF_EVENT[name], arguments, uids, versions, anchor)


def anchor_of(header: blocks.Header, transaction: bytes) -> Anchor:
    time = datetime.datetime.fromtimestamp(header.time, datetime.UTC)
    return Anchor(transaction=keccak(transaction).hex(), block=header.number, time=time)


def read_history(
    registry: Registry, raw_block: Callable[[int], RawBlock], head: tuple[int, bytes]
) -> History:
    """Walk from genesis to `head`, and raise IntegrityFailure at the first broken link."""
    history = History()
    contracts = {bytes.fromhex(address): name for name, address in registry.addresses.items()}
    undeployed = dict(contracts)
    for number in range(head[0] + 1):
        header, block = _linked_block(raw_block, number, history.hashes)
        if number == 0 and header.hash.hex() != registry.genesis:
            message = "This is not the chain on which the registry was started."
            raise _failure("chain-replaced", "block 0", message, registry.genesis, header.hash)
        history.hashes.append(header.hash)
        for transaction, receipt in zip(block.transactions, block.receipts, strict=True):
            logs = blocks.logs_of(receipt)
            if undeployed and logs and (deployed := blocks.deployment(transaction)):
                address, code = deployed
                if address in undeployed and code == registry.creation_code(contracts[address]):
                    del undeployed[address]
            for log in logs:
                if log.address in contracts and log.address not in undeployed:
                    event = event_of(contracts[log.address], log, anchor_of(header, transaction))
                    if event and history.events.setdefault(event.id, event) is not event:
                        message = "The chain commits this ID twice."
                        raise _failure("event-repeated", event.id, message)
    if history.hashes[-1] != head[1]:
        message = "The blocks do not lead to the head."
        raise _failure("chain-broken", f"block {head[0]}", message, head[1].hex(), header.hash)
    for address, name in undeployed.items():
        message = f"The chain shows no deployment of scoretrail's {name} at this address."
        raise _failure("contract-substituted", f"0x{address.hex()}", message)
    return history


def _linked_block(
    raw_block: Callable[[int], RawBlock], number: int, hashes: list[bytes]
) -> tuple[blocks.Header, RawBlock]:
    try:
        block = raw_block(number)
        header = blocks.checked_header(block)
        if header.number != number or (hashes and header.parent != hashes[-1]):
            raise ValueError("it does not follow from the block before it")
    except Unavailable:
        raise
    except Exception as error:  # Edited bytes can fail in any of several decoders, in any way.
        reason = error if type(error) is ValueError else "it is missing or cannot be decoded"
        message = f"The block is damaged: {reason}."
        raise _failure("chain-broken", f"block {number}", message) from error
    return header, block


def _failure(
    code: str,
    subject: str,
    message: str,
    expected: str | None = None,
    observed: bytes | None = None,
) -> IntegrityFailure:
    seen = observed.hex() if observed else None
    return IntegrityFailure(
        [Finding(code=code, subject=subject, message=message, expected=expected, observed=seen)]
    )
