"""Read-only Ethereum JSON-RPC over the embedded chain. Only the methods listed here exist."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eth.abc import VirtualMachineAPI
from eth.exceptions import HeaderNotFound
from eth_typing import Address, BlockNumber, Hash32

from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.chain.encodings import Json, unhex
from scoretrail.ledger.chain.machine import execute
from scoretrail.ledger.chain.views import block_view, data, receipt_views
from scoretrail.ledger.formats.blocks import RawBlock

MAX_BATCH = 100
MAX_LOG_BLOCKS = 5000
_NEWEST = (None, "latest", "safe", "finalized", "pending")


class _Fault(Exception):
    """A code, a message, and perhaps data."""


class Rpc:
    def __init__(self, chain: EmbeddedChain) -> None:
        self._chain = chain
        self._methods: dict[str, Callable[..., object]] = {
            "web3_clientVersion": lambda: "scoretrail",
            "net_version": lambda: str(chain.chain_id),
            "eth_chainId": lambda: hex(chain.chain_id),
            "eth_syncing": lambda: False,
            "eth_accounts": list,
            "eth_gasPrice": lambda: "0x0",
            "eth_maxPriorityFeePerGas": lambda: "0x0",
            "eth_blockNumber": lambda: hex(chain.head()[0]),
            "eth_getBlockByNumber": self._get_block,
            "eth_getBlockByHash": self._get_block,
            "eth_getBlockReceipts": lambda name: (b := self._block(name)) and receipt_views(b),
            "eth_getTransactionByHash": self._transaction,
            "eth_getTransactionReceipt": self._receipt,
            "eth_getLogs": self._logs,
            "eth_call": self._call,
            "eth_getCode": lambda who, at=None: data(self._state("get_code", who, at)),
            "eth_getBalance": lambda who, at=None: hex(self._state("get_balance", who, at)),
            "eth_getTransactionCount": lambda who, at=None: hex(self._state("get_nonce", who, at)),
            "eth_getStorageAt": lambda who, slot, at=None: data(
                self._state("get_storage", who, at, int(slot, 16) % 2**256).to_bytes(32)
            ),
        }

    def answer(self, body: object) -> Json | list[Json]:
        if isinstance(body, list) and 0 < len(body) <= MAX_BATCH:
            return [self._answer(request) for request in body]
        return self._answer(body)

    def _answer(self, request: object) -> Json:
        fields = request if isinstance(request, dict) else {}
        id, method = fields.get("id"), fields.get("method")
        answer: Json = {"jsonrpc": "2.0", "id": id if isinstance(id, int | str) else None}
        try:
            if not isinstance(method, str):
                raise _Fault(-32600, f"Send one request, or a list of up to {MAX_BATCH}.")
            if method not in self._methods:
                raise _Fault(-32601, f"{method[:60]} is not offered: this endpoint only reads.")
            return answer | {"result": self._methods[method](*fields.get("params") or ())}
        except _Fault as fault:
            return answer | {
                "error": dict(zip(("code", "message", "data"), fault.args, strict=False))
            }
        except (TypeError, ValueError, LookupError, AttributeError):
            return answer | {"error": {"code": -32602, "message": "The parameters are not valid."}}

    def _number(self, name: Any) -> int | None:
        """The number of the block with this tag, number or hash."""
        if isinstance(name, dict):
            name = name.get("blockHash") or name["blockNumber"]
        if name in _NEWEST or name == "earliest":
            return 0 if name == "earliest" else self._chain.head()[0]
        if len(name) != 66:
            return int(name, 16) if 0 <= int(name, 16) <= self._chain.head()[0] else None
        with self._chain.machine.loaded() as chain:
            try:
                return chain.get_block_header_by_hash(Hash32(_sized(name, 32))).block_number
            except HeaderNotFound:
                return None

    def _block(self, name: Any) -> RawBlock | None:
        return None if (number := self._number(name)) is None else self._chain.raw_block(number)

    def _get_block(self, name: Any, full: bool = False) -> Json | None:
        return block_view(block, full=full) if (block := self._block(name)) else None

    def _transaction(self, hash: str) -> Json | None:
        block = self._holding(hash)
        views = block_view(block, full=True)["transactions"] if block else []
        return next((view for view in views if view["hash"] == hash.lower()), None)

    def _receipt(self, hash: str) -> Json | None:
        views = receipt_views(block) if (block := self._holding(hash)) else []
        return next((view for view in views if view["transactionHash"] == hash.lower()), None)

    def _holding(self, hash: str) -> RawBlock | None:
        number = self._chain.block_of(_sized(hash, 32))
        return None if number is None else self._chain.raw_block(number)

    def _logs(self, query: Json) -> list[Json]:
        first, last = (
            self._number(query.get("blockHash") or query.get(end))
            for end in ("fromBlock", "toBlock")
        )
        last = self._chain.head()[0] if last is None else last
        if first is None:
            return []
        if last - first >= MAX_LOG_BLOCKS:
            raise _Fault(-32005, f"Ask for at most {MAX_LOG_BLOCKS:,} blocks at a time.")
        addresses = _choices(query.get("address"))
        topics = list(map(_choices, query.get("topics") or ()))
        return [
            log
            for block in self._chain.blocks(first, last)
            for receipt in receipt_views(block)
            for log in receipt["logs"]
            if (not addresses or log["address"] in addresses)
            and len(topics) <= len(log["topics"])
            and all(
                not wanted or topic in wanted
                for wanted, topic in zip(topics, log["topics"], strict=False)
            )
        ]

    def _call(self, call: Json, at: Any = None) -> str:
        sender, to = _sized(call.get("from") or "00" * 20, 20), _sized(call["to"], 20)
        with self._machine(at) as vm:
            if not vm.state.get_code(Address(to)):
                return "0x"  # Precompiles too: some would hold the chain for minutes in Python.
            result = execute(vm, sender, to, unhex(call.get("input") or call.get("data")))
        if result.is_error:
            raise _Fault(3, "execution reverted", data(result.output))
        return data(result.output)

    def _state(self, question: str, who: str, at: Any, *more: int) -> Any:
        with self._machine(at) as vm:
            return getattr(vm.state, question)(Address(_sized(who, 20)), *more)

    @contextmanager
    def _machine(self, at: Any) -> Iterator[VirtualMachineAPI]:
        if (number := self._number(at)) is None:
            raise _Fault(-32001, "There is no such block.")
        with self._chain.machine.loaded() as chain:
            yield chain.get_vm(chain.get_canonical_block_header_by_number(BlockNumber(number)))


def _sized(text: str, size: int) -> bytes:
    if len(value := unhex(text)) != size:
        raise ValueError
    return value


def _choices(given: str | list[str] | None) -> set[str]:
    return {choice.lower() for choice in ([given] if isinstance(given, str) else given or ())}
