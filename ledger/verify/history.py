"""What the chain says, taken only from what hashes up to its head.

No contract is called and no state is read: whoever holds the chain's storage can edit those and
leave the head's hash as it was.
"""

import datetime
import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from eth_hash.auto import keccak

from scoretrail.contracts.builds import GENERAL, NAMES, ContractName, RegistryName, released_builds
from scoretrail.ledger.errors import Conflict, IntegrityFailure, Unavailable
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.abi import decode_event
from scoretrail.ledger.formats.blocks import RawBlock, Registry
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.manifests import GeneralManifest
from scoretrail.ledger.formats.moments import moment_at, now, spelled
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.verify.timing import BlockTimes

Blocks = Callable[[int, int], Iterator[RawBlock]]
"""Gives the blocks from one number to another."""
_KIND_OF_EVENT = {
    (cls.contract, cls.event): kind for kind, cls in KINDS.items() if cls.contract != GENERAL
}
_MAX_EVENTS = 2**24
"""More than any block can hold."""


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
    """Its place on the chain. It is the same whichever blocks were read."""

    @property
    def uids(self) -> tuple[bytes, ...]:
        return unpacked(self.packed_uids)


def unpacked(uids: bytes) -> tuple[bytes, ...]:
    return struct.unpack("32s" * (len(uids) // 32), uids)


@dataclass
class History:
    """The events in the blocks that have been read and checked so far."""

    registry: Registry
    events: dict[str, Event] = field(default_factory=dict)
    """This installation's, by ID, in the order of the chain."""
    foreign: dict[str, Event] = field(default_factory=dict)
    """Those of other installations on the same registry."""
    hashes: dict[int, bytes] = field(default_factory=dict)
    """Blocks' hashes by their numbers, in order.

    A node's chain may have millions of blocks, so only these are kept: the head, each block that
    came with its body, the parent of such a block, and those that the caller asked to keep.
    """
    deployed: dict[RegistryName, int] = field(default_factory=dict)
    """The block of each contract's deployment."""
    keys: tuple[str, ...] = ()
    """The signing keys that followed the account's first."""
    times: BlockTimes = field(default_factory=BlockTimes)

    @property
    def head(self) -> int:
        return next(reversed(self.hashes), self.registry.first_block - 1)

    @property
    def tip(self) -> Head:
        return Head(block=self.head, hash=self.hashes[self.head].hex())

    def of(self, *kinds: str, foreign: bool = False, **arguments: str) -> list[Event]:
        """The events of these kinds that have these arguments."""
        return [
            event
            for event in (self.foreign if foreign else self.events).values()
            if event.kind in kinds and arguments.items() <= event.arguments.items()
        ]

    def block_at(self, moment: datetime.datetime | int, kinds: Collection[str] = ()) -> int:
        """The last block that counts at a moment. Raises Conflict if the times are in doubt.

        With `kinds`, other entries count only where they show that the clock went back.
        """
        if isinstance(moment, int):
            return moment
        around_setbacks, clock = self.times.around_setbacks(), now()
        anchors = [
            event.anchor
            for event in self.events.values()
            if not kinds or event.kind in kinds or event.anchor.block in around_setbacks
        ]
        last = max((each.block for each in anchors if each.time <= moment), default=-1)
        # The answer is in doubt if a block before `last` is dated after the moment, or if the
        # next block is dated in the future. A future date on an earlier block is plainly wrong.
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
        following = blocks(self.head + 1, head[0])
        spare = None  # The last block, if only the next one's body would make its hash matter.
        while longer.head < head[0]:
            has_body = longer._add(following, gaps)
            if spare is not None and not has_body:
                del longer.hashes[spare]
            spare = None if has_body or longer.head in kept else longer.head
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
        """Add these blocks in place. They need not be neighbours, so the caller must prove them."""
        for number in numbers:
            self._add(blocks, gaps=True)
            if self.head != number:
                raise self._broken(number, "another block stands in its place")
        return self

    def _add(self, following: Iterator[RawBlock], gaps: bool) -> bool:
        """Check the next block and take its events. Returns whether it came with its body."""
        number = self.head + 1
        try:
            block = next(following)
            header = ethereum.checked_header(block)
            if gaps:
                number = max(number, header.number)
            self._add_header(header, number)
            if block.receipts is None:
                self._require_no_events(header)
            else:
                self._add_body(header, block)
        except (Unavailable, IntegrityFailure):
            raise
        except Exception as error:  # Edited bytes can fail in any of several decoders, in any way.
            reason = error if type(error) is ValueError else "it is missing or cannot be decoded"
            raise IntegrityFailure.of(
                "chain-broken", f"block {number}", f"The block is damaged: {reason}."
            ) from error
        if block.receipts is not None and number > self.registry.first_block:
            self.hashes[number - 1] = header.parent
        self.hashes[number] = header.hash
        return block.receipts is not None

    def _add_header(self, header: ethereum.Header, number: int) -> None:
        parent = self.hashes.get(number - 1, header.parent)
        if header.number != number or header.parent != parent:
            raise self._broken(number, "it does not follow from the block before it")
        if number == 0 and header.hash.hex() != self.registry.genesis:
            message = "This is not the chain on which the registry was started."
            raise IntegrityFailure.of("chain-replaced", "block 0", message)
        self.times = self.times.extended(header)
        if self.registry.embedded and header.time < (self.times.first or 0):
            raise ValueError("it is dated before the first block")

    def _require_no_events(self, header: ethereum.Header) -> None:
        """A block may come without its body only if its Bloom filter rules out our events.

        A node's peers check each filter. Nobody checks the embedded chain's, so none counts there.
        """
        registry = self.registry
        if registry.embedded or ethereum.may_hold(header.bloom, registry.addresses.values()):
            raise ValueError("its body is withheld")
        if ethereum.may_hold(header.bloom, [registry.installation]):
            raise Unavailable(
                f"Block {header.number} may hold a general entry, but came without its body. A "
                "server from before release 0.3.0 does not know to send it, and must be upgraded."
            )

    def _add_body(self, header: ethereum.Header, block: RawBlock) -> None:
        order = header.number * _MAX_EVENTS
        for transaction, receipt in zip(
            block.transactions or (), block.receipts or (), strict=True
        ):
            logs = registry_logs(self.registry, ethereum.logs_of(receipt))
            if not logs:
                continue
            is_ours = self._is_sent_by(transaction, (self.registry.account, *self.keys))
            if len(self.deployed) < len(NAMES):
                self._note_deployment(transaction, header.number)
            anchor = Anchor(
                transaction=keccak(transaction).hex(),
                block=header.number,
                time=moment_at(header.time),
            )
            for contract, log in logs:
                if contract == GENERAL and not (is_ours and is_general_entry(transaction)):
                    self._require_sent_by_another(transaction)
                    continue
                if event := event_of(self.registry, contract, log, anchor, order):
                    self._add_event(event, is_ours)
                order += 1

    def _is_sent_by(self, transaction: bytes, own_keys: Collection[str]) -> bool:
        if self.registry.embedded:
            return True  # Nobody else can reach it.
        sent = ethereum.read_transaction(transaction)
        return sent is not None and sent.sender in own_keys

    def _require_sent_by_another(self, transaction: bytes) -> None:
        """Anyone can emit a log that has our topic, so only our present key is blamed for one.

        A key that was replaced may have been stolen, and must not be able to fail the ledger.
        """
        present_key = self.keys[-1] if self.keys else self.registry.account
        if self._is_sent_by(transaction, [present_key]):
            message = "This transaction imitates a general entry, with the code of no release."
            raise IntegrityFailure.of("contract-substituted", keccak(transaction).hex(), message)

    def _note_deployment(self, transaction: bytes, block: int) -> None:
        """A registry counts as deployed only by a transaction with exactly a release's code."""
        sent = ethereum.read_transaction(transaction)
        for name, address in self.registry.addresses.items():
            if sent and sent.created == address and sent.data == self.registry.creation_code(name):
                self.deployed = self.deployed | {name: block}

    def _add_event(self, event: Event, is_ours: bool) -> None:
        if not is_ours:
            self.foreign.setdefault(event.id, event)
            return
        if event.id in self.events:
            message = "The chain commits this ID twice."
            raise IntegrityFailure.of("event-repeated", event.id, message)
        self.events[event.id] = event
        if event.kind == "rotation":
            self.keys += (event.arguments["key"],)

    def _broken(self, number: int, reason: str) -> Exception:
        if self.registry.embedded:
            return IntegrityFailure.of(
                "chain-broken", f"block {number}", f"The block is damaged: {reason}."
            )
        return Unavailable(
            f"The node's chain changed at block {number} while it was read. Try again."
        )


def registry_logs(
    registry: Registry, logs: Iterable[ethereum.Log]
) -> list[tuple[ContractName, ethereum.Log]]:
    """The logs of the registries, and those that claim to be this installation's general entries.

    A general entry is known by its topic, since each comes from a new address. A bundle has no
    transactions, so only an audit checks who sent one and which code it ran.
    """
    contracts = {address: name for name, address in registry.addresses.items()}
    found: list[tuple[ContractName, ethereum.Log]] = []
    for log in logs:
        if log.address in contracts:
            found.append((contracts[log.address], log))
        elif len(log.topics) == 3 and log.topics[2].hex() == registry.installation:
            found.append((GENERAL, log))
    return found


def is_general_entry(transaction: bytes) -> bool:
    """Whether it runs a released build of `GeneralEntry`, which checks its sender's role."""
    sent = ethereum.read_transaction(transaction)
    if sent is None or sent.created is None:
        return False
    return any(sent.data.startswith(build.bytecode) for build in released_builds(GENERAL))


def event_of(
    registry: Registry, contract: ContractName, log: ethereum.Log, anchor: Anchor, order: int = 0
) -> Event | None:
    """None for an event that commits no manifest, such as a grant of a role."""
    name, arguments = decode_event(registry.build(contract), log.topics, log.data)
    if contract == GENERAL:
        del arguments["installation"]
        kind = arguments.pop("kind")
        # A kind that this release does not know is taken, so that the log can still be computed.
        if not issubclass(KINDS.get(kind, GeneralManifest), GeneralManifest):
            message = f"This {kind} is a general entry, and so has escaped its contract's rules."
            raise IntegrityFailure.of("contract-substituted", arguments["id"], message)
    elif (kind := _KIND_OF_EVENT.get((contract, name))) is None:
        return None
    id, uids = arguments.pop("id"), arguments.pop("uids", b"")
    versions = arguments.pop("versions", ())
    if uids:
        arguments["size"] = len(uids) // 32
    return Event(id, kind, arguments, uids, versions, anchor, order)
