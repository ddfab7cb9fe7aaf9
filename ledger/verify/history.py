"""What the chain says, taken only from what hashes up to its head.

No contract is called and no state is read: whoever holds the chain's storage can edit those and
leave the head's hash as it was.
"""

import datetime
import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

from eth_hash.auto import keccak

from scoretrail.contracts.builds import NAMES, ContractName
from scoretrail.ledger.errors import Conflict, IntegrityFailure, Unavailable
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.abi import decode_event
from scoretrail.ledger.formats.blocks import RawBlock, Registry
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.moments import now, spelled
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.verify.timing import BlockTimes

Blocks = Callable[[int, int], Iterator[RawBlock]]
_KIND_OF_EVENT = {(cls.contract, cls.event): kind for kind, cls in KINDS.items()}


@dataclass(frozen=True)
class Event:
    """The commitment of one manifest."""

    id: str
    kind: str
    arguments: dict[str, Any]
    """Those that the manifest must repeat."""
    packed_uids: bytes
    versions: tuple[int, ...]
    anchor: Anchor
    order: int = 0
    """It rises along the chain, whichever blocks were read."""

    @property
    def uids(self) -> tuple[bytes, ...]:
        return unpacked(self.packed_uids)


def unpacked(uids: bytes) -> tuple[bytes, ...]:
    return struct.unpack("32s" * (len(uids) // 32), uids)


@dataclass
class History:
    registry: Registry
    events: dict[str, Event] = field(default_factory=dict)
    """This installation's, by ID, in the order of the chain."""
    foreign: dict[str, Event] = field(default_factory=dict)
    """Those of other installations on the same registry."""
    hashes: dict[int, bytes] = field(default_factory=dict)
    """In order: of the head, and of each block that was opened, precedes one or was asked for."""
    deployed: dict[ContractName, int] = field(default_factory=dict)
    """The block of each contract's deployment."""
    keys: tuple[str, ...] = ()
    """Those that followed the account's first."""
    times: BlockTimes = field(default_factory=BlockTimes)

    @property
    def head(self) -> int:
        return next(reversed(self.hashes), self.registry.first_block - 1)

    @property
    def tip(self) -> Head:
        return Head(block=self.head, hash=self.hashes[self.head].hex())

    def of(self, *kinds: str, foreign: bool = False, **arguments: str) -> list[Event]:
        return [
            event
            for event in (self.foreign if foreign else self.events).values()
            if event.kind in kinds and arguments.items() <= event.arguments.items()
        ]

    def block_at(self, moment: datetime.datetime | int) -> int:
        """The last block that counts at a moment. Raises Conflict if the times are in doubt."""
        if isinstance(moment, int):
            return moment
        anchors, clock = [event.anchor for event in self.events.values()], now()
        last = max((each.block for each in anchors if each.time <= moment), default=-1)
        # A block that the clock has not reached was dated ahead, so its place alone can tell.
        doubtful = [each for each in anchors if each.block < last and moment < each.time <= clock]
        following = next((each for each in anchors if each.block > last), None)
        if following and following.time > clock:
            doubtful.append(following)
        if doubtful:
            block, time = doubtful[0].block, spelled(doubtful[0].time.timestamp())
            raise Conflict(
                f"A clock is or was wrong, so the chain cannot tell how things stood at "
                f"{spelled(moment.timestamp())}. Block {block} is dated {time}, which is later "
                "than the block after it or than this machine's clock. Leave the time out for "
                f"the present, or give a block in its place, such as block:{block}."
            )
        return last

    def extended(
        self, blocks: Blocks, head: tuple[int, bytes], kept: Collection[int] = (), *, gaps: bool
    ) -> Self:
        """A copy that goes on to `head`. Raises IntegrityFailure at the first broken link.

        With `gaps`, whoever gives the blocks is believed that those left out hold no event.
        """
        longer = replace(
            self, events=dict(self.events), foreign=dict(self.foreign), hashes=dict(self.hashes)
        )
        following, idle = blocks(self.head + 1, head[0]), None
        while longer.head < head[0]:
            opened = longer._add(following, gaps)
            if idle is not None and not opened:
                del longer.hashes[idle]  # A node's chain may have millions of them.
            idle = None if opened or longer.head in kept else longer.head
        if longer.head != head[0] or longer.hashes.get(head[0]) != head[1]:
            raise self._broken(head[0], "the blocks do not lead to it")
        for name in NAMES:
            if name not in longer.deployed:
                message = f"The chain shows no deployment of scoretrail's {name} at this address."
                raise IntegrityFailure.of(
                    "contract-substituted", f"0x{self.registry.addresses[name]}", message
                )
        return longer

    def with_blocks(self, blocks: Iterator[RawBlock], numbers: Iterable[int]) -> Self:
        """Add these later blocks in place. Nothing links them, so something else must vouch."""
        for number in numbers:
            self._add(blocks, gaps=True)
            if self.head != number:
                raise self._broken(number, "another block stands in its place")
        return self

    def _add(self, following: Iterator[RawBlock], gaps: bool) -> bool:
        """Take the next block. Whether it came with its body."""
        number, registry = self.head + 1, self.registry
        try:
            block = next(following)
            header = ethereum.checked_header(block)
            number = max(number, header.number) if gaps else number
            parent = self.hashes.get(number - 1, header.parent)
            if header.number != number or header.parent != parent:
                raise self._broken(number, "it does not follow from the block before it")
            if number == 0 and header.hash.hex() != registry.genesis:
                message = "This is not the chain on which the registry was started."
                raise IntegrityFailure.of("chain-replaced", "block 0", message)
            self.times = self.times.extended(header)
            if registry.embedded and header.time < (self.times.first or 0):
                raise ValueError("it is dated before the first block")
            # A node's peers check each Bloom filter. Nobody checks the embedded chain's.
            due = registry.embedded or ethereum.may_hold(header.bloom, registry.addresses.values())
            if due and block.receipts is None:
                raise ValueError("its body is withheld")
            orders = count(number << 24)
            for transaction, receipt in zip(
                block.transactions or (), block.receipts or (), strict=True
            ):
                self._add_logs(header, transaction, ethereum.logs_of(receipt), orders)
        except (Unavailable, IntegrityFailure):
            raise
        except Exception as error:  # Edited bytes can fail in any of several decoders, in any way.
            reason = error if type(error) is ValueError else "it is missing or cannot be decoded"
            raise IntegrityFailure.of(
                "chain-broken", f"block {number}", f"The block is damaged: {reason}."
            ) from error
        if block.receipts is not None and number > registry.first_block:
            self.hashes[number - 1] = header.parent
        self.hashes[number] = header.hash
        return block.receipts is not None

    def _add_logs(
        self,
        header: ethereum.Header,
        transaction: bytes,
        logs: list[ethereum.Log],
        orders: Iterator[int],
    ) -> None:
        registry = self.registry
        contracts = {address: name for name, address in registry.addresses.items()}
        logs = [log for log in logs if log.address in contracts]
        if not logs:
            return
        ours = registry.embedded  # Nobody else can reach it.
        if not ours or len(self.deployed) < len(contracts):
            sent = ethereum.read_transaction(transaction)
            ours |= sent is not None and sent.sender in (registry.account, *self.keys)
            name = contracts.get(sent.created or "") if sent else None
            if sent and name and sent.data == registry.creation_code(name):
                self.deployed = self.deployed | {name: header.number}
        anchor = Anchor(
            transaction=keccak(transaction).hex(), block=header.number, time=time_of(header)
        )
        for log in logs:
            if event := event_of(registry, contracts[log.address], log, anchor, next(orders)):
                if (self.events if ours else self.foreign).setdefault(
                    event.id, event
                ) is not event and ours:
                    raise IntegrityFailure.of(
                        "event-repeated", event.id, "The chain commits this ID twice."
                    )
                if ours and event.kind == "rotation":
                    self.keys += (event.arguments["key"],)

    def _broken(self, number: int, reason: str) -> Exception:
        if self.registry.embedded:
            return IntegrityFailure.of(
                "chain-broken", f"block {number}", f"The block is damaged: {reason}."
            )
        return Unavailable(
            f"The node's chain changed at block {number} while it was read. Try again."
        )


def time_of(header: ethereum.Header) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(header.time, datetime.UTC)


def event_of(
    registry: Registry, contract: ContractName, log: ethereum.Log, anchor: Anchor, order: int = 0
) -> Event | None:
    """None for an event that commits no manifest, such as a grant of a role."""
    name, arguments = decode_event(registry.build(contract), log.topics, log.data)
    if (kind := _KIND_OF_EVENT.get((contract, name))) is None:
        return None
    id, uids = arguments.pop("id"), arguments.pop("uids", b"")
    versions = arguments.pop("versions", ())
    if uids:
        arguments["size"] = len(uids) // 32
    return Event(id, kind, arguments, uids, versions, anchor, order)
