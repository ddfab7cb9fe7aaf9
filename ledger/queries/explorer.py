"""Blocks with the registry's events decoded, for people to read. An audit checks how they link."""

import datetime
from collections.abc import Iterator
from typing import Any

from eth_hash.auto import keccak

from scoretrail.ledger.errors import IntegrityFailure, NotFound, Unavailable
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.abi import decode_event
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.history import time_of


class EventView(Frozen):
    transaction: str
    contract: str
    name: str
    arguments: dict[str, Any]
    """A list is given by its length."""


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
        views.append(BlockView(number=number, **hashes, time=time_of(header), events=events))
    return views


def _events(home: Home, block: RawBlock) -> Iterator[EventView]:
    contracts = {address: name for name, address in home.registry.addresses.items()}
    for transaction, receipt in zip(block.transactions or (), block.receipts or (), strict=True):
        for log in ethereum.logs_of(receipt):
            if contract := contracts.get(log.address):
                name, arguments = decode_event(home.registry.build(contract), log.topics, log.data)
                yield EventView(
                    transaction=keccak(transaction).hex(),
                    contract=contract,
                    name=name,
                    arguments={key: _brief(value) for key, value in arguments.items()},
                )


def _brief(value: object) -> object:
    if isinstance(value, bytes):
        return len(value) // 32
    return len(value) if isinstance(value, tuple) else value
