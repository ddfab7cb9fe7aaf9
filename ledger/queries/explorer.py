"""Blocks with the registry's events decoded, for people to read. An audit checks how they link."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from eth_hash.auto import keccak
from sqlalchemy import Connection

from scoretrail.contracts.builds import GENERAL
from scoretrail.ledger.errors import IntegrityFailure, NotFound, Unavailable
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.abi import decode_event
from scoretrail.ledger.formats.approvals import Enrolment
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.manifests import NOTHING, Failure, Manifest
from scoretrail.ledger.formats.moments import moment_at, spelled
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries
from scoretrail.ledger.verify.history import is_general_entry, registry_logs

_ROLES = {NOTHING: "administrator"} | {
    keccak(f"{name.upper()}_ROLE".encode()).hex(): name
    for name in ("provider", "modeller", "operator", "validator")
}
_LAST_SECOND = 253_402_300_799  # Of the year 9999. Another installation may commit any number.


class EntryView(Frozen):
    """What the store says about the manifest that an event commits."""

    id: str
    kind: str
    portfolio_id: str
    portfolio: str | None
    by: str | None


class EventView(Frozen):
    transaction: str
    contract: str
    name: str
    arguments: dict[str, Any]
    """A list is given by its length."""
    entry: EntryView | None = None


class BlockView(Frozen):
    number: int
    hash: str
    parent: str
    time: datetime.datetime
    events: tuple[EventView, ...]


def head(home: Home) -> Head:
    number, hash = home.chain.head()
    return Head(block=number, hash=hash.hex())


def listing(home: Home, limit: int, offset: int = 0) -> list[BlockView]:
    """Newest first, back to the registry's first."""
    last = home.chain.head()[0] - offset
    return _read(home, max(home.registry.first_block, last - limit + 1), last)[::-1]


def show(home: Home, number: int) -> BlockView:
    first, last = home.registry.first_block, home.chain.head()[0]
    if not first <= number <= last:
        raise NotFound(f"The registry's blocks are {first:,} to {last:,}.")
    return _read(home, number, number)[0]


def holding(home: Home, hash: str) -> set[int]:
    """The block with this hash, or with the transaction that has it."""
    number = home.chain.number_of(bytes.fromhex(hash))
    span = range(home.registry.first_block, head(home).block + 1)
    return {number} if number is not None and number in span else set()


def answer_rpc(home: Home, body: object) -> object:
    """Read-only Ethereum JSON-RPC."""
    from scoretrail.ledger.chain.embedded import EmbeddedChain
    from scoretrail.ledger.chain.rpc import Rpc  # It imports the EVM, which is slow.

    if not isinstance(home.chain, EmbeddedChain):
        raise NotFound("This installation's chain is on a node. Ask the node.")
    return Rpc(home.chain).answer(body)


def _read(home: Home, first: int, last: int) -> list[BlockView]:
    views, blocks = [], home.blocks(first, last)
    for number in range(first, last + 1):
        try:
            header = ethereum.checked_header(block := next(blocks))
            events = tuple(_events(home, block))
        except (Unavailable, IntegrityFailure):
            raise
        except Exception as error:  # Edited bytes can fail in any decoder.
            message = "The block is missing, or does not hash to its header."
            raise IntegrityFailure.of("chain-broken", f"block {number}", message) from error
        hashes = {"hash": header.hash.hex(), "parent": header.parent.hex()}
        views.append(BlockView(number=number, **hashes, time=moment_at(header.time), events=events))
    with home.database.reading() as db:
        names = {each.id: each.name for each in portfolios.everything(db)}
        for place, view in enumerate(views):
            events = tuple(_with_entry(db, event, names) for event in view.events)
            views[place] = view.model_copy(update={"events": events})
    return views


def _with_entry(db: Connection, event: EventView, names: Mapping[str, str]) -> EventView:
    with suppress(IntegrityFailure):  # Another installation's, or one that its lineage tells of.
        entry = entries.linked(db, Manifest, event.arguments.get("id", ""))
        manifest = entry.manifest
        is_cancelled = isinstance(manifest, Failure) and manifest.is_cancellation
        own = EntryView(
            id=entry.id,
            kind="cancellation" if is_cancelled else manifest.label,
            portfolio_id=manifest.portfolio_id,
            portfolio=names.get(manifest.portfolio_id),
            by=manifest.author(entries.Linked(db).lookup),
        )
        return event.model_copy(update={"entry": own})
    return event


def accounts(home: Home) -> dict[str, str]:
    """Whose each known address is."""
    with home.database.reading() as db:
        enrolled = {
            each.manifest.validator: each.manifest.name for each in entries.find(db, Enrolment)
        }
    return enrolled | {home.registry.account: "this installation"}


def _events(home: Home, block: RawBlock) -> Iterator[EventView]:
    for transaction, receipt in zip(block.transactions or (), block.receipts or (), strict=True):
        for contract, log in registry_logs(home.registry, ethereum.logs_of(receipt)):
            if contract == GENERAL and not is_general_entry(transaction):
                continue
            name, arguments = decode_event(home.registry.build(contract), log.topics, log.data)
            yield EventView(
                transaction=keccak(transaction).hex(),
                contract=contract,
                name=name,
                arguments={key: _brief(key, value) for key, value in arguments.items()},
            )


def _brief(name: str, value: object) -> object:
    if name.lower().endswith("role"):
        return _ROLES.get(str(value), value)
    if name == "expiry" and isinstance(value, int):
        return spelled(min(value, _LAST_SECOND)) if value else None
    if isinstance(value, bytes):
        return len(value) // 32
    return len(value) if isinstance(value, tuple) else value
