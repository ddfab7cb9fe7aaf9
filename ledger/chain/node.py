"""An external chain, over JSON-RPC. It needs only the standard `eth_` methods."""

import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import requests
from eth_hash.auto import keccak
from requests.adapters import HTTPAdapter
from web3 import HTTPProvider
from web3.exceptions import Web3Exception
from web3.types import RPCEndpoint

from scoretrail.ledger.chain.connection import Fees, NoAnswer, Receipt
from scoretrail.ledger.chain.encodings import Json, header_of, receipt_of, transaction_of, unhex
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import may_hold

_ADDRESS_DIGITS = 40
_PAGE = 50
"""Requests in one batch, which nodes limit."""
_LOG_PAGE = 2000
"""Blocks in one query for logs, unless the node refuses that many."""
_QUICK_SECONDS, _SLOW_SECONDS = 10, 120
_SLOW = {"eth_getLogs", "eth_getBlockReceipts", "eth_sendRawTransaction", "eth_call"}
"""The methods that a healthy node may take long over."""
_CONNECTIONS = 128
"""More than a server has threads."""
_MAX_GAS = 2**24
"""EIP-7825's limit on one transaction."""
_PROBE_SLOTS = 32
_PROBE = bytes.fromhex(
    "".join(f"600160{slot:02x}55" for slot in range(_PROBE_SLOTS))
    + f"61{32 * _PROBE_SLOTS:04x}6000a000"
) + b"\xff" * (32 * _PROBE_SLOTS)
"""Creation code that, like a batch, fills new slots and carries and logs a word for each."""
_KNOWN = re.compile(r"already.?(known|imported|exists|in )|known transaction", re.IGNORECASE)
"""How clients say that a transaction is in their pool."""
_INDEXING = "transaction indexing is in progress"
"""geth's error, in place of null, for a transaction that it has not indexed."""


class Refusal(Unavailable):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"The node answered: {str(error.get('message'))[:300]}")
        self.data = error.get("data")


class Node:
    def __init__(self, url: str, confirmations: int) -> None:
        self._session, self._confirmations = requests.Session(), confirmations
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=_CONNECTIONS))
        self._quick, self._slow = (
            HTTPProvider(
                url, {"timeout": (_QUICK_SECONDS, wait), "allow_redirects": False}, self._session
            )
            for wait in (_QUICK_SECONDS, _SLOW_SECONDS)
        )
        self._receipts_by = ["hash", "number"]
        """The ways to ask for all of a block's receipts that the node has not refused."""
        self._is_silent, self._probing, self._chain_id = False, threading.Lock(), 0

    @property
    def chain_id(self) -> int:
        # In Python 3.11, `cached_property` would queue every caller behind one that waits.
        self._chain_id = self._chain_id or int(self.call("eth_chainId"), 16)
        return self._chain_id

    def close(self) -> None:
        self._session.close()

    def call(self, method: str, *params: object) -> Any:
        return self._batch([(method, params)])[0]

    def head(self) -> tuple[int, bytes]:
        number = max(0, int(self.call("eth_blockNumber"), 16) + 1 - self._confirmations)
        return number, self.block_hash(number)

    def time(self) -> int:
        return int(self._block("latest")["timestamp"], 16)

    def block_hash(self, number: int) -> bytes:
        return unhex(self._block(hex(number))["hash"])

    def holds(self, number: int, block_hash: bytes) -> bool:
        block = self.call("eth_getBlockByNumber", hex(number), False)
        return block is not None and unhex(block["hash"]) == block_hash

    def blocks(self, first: int, last: int, markers: Collection[str]) -> Iterator[RawBlock]:
        return self.numbered(range(first, last + 1), markers)

    def eventful(self, first: int, last: int, markers: Collection[str]) -> Iterator[RawBlock]:
        # The newest go by their headers: that is one request too, and an index of logs may lag.
        newest = range(max(first, last + 1 - _PAGE), last + 1)
        return self.numbered([*self._logged(first, newest.start - 1, markers), *newest], markers)

    def _logged(self, first: int, last: int, markers: Collection[str]) -> Iterator[int]:
        # One filter cannot ask for an address or a topic, so each page takes two.
        addresses = [f"0x{each}" for each in markers if len(each) == _ADDRESS_DIGITS]
        topics = [f"0x{each}" for each in markers if len(each) != _ADDRESS_DIGITS]
        filters = {"address": addresses}, {"topics": [None, None, topics]}
        size = _LOG_PAGE
        while first <= last:
            end = min(first + size - 1, last)
            try:
                page = {"fromBlock": hex(first), "toBlock": hex(end)}
                logs = [log for each in filters for log in self.call("eth_getLogs", page | each)]
            except Refusal:  # Nodes limit the range or the answer, and word that in many ways.
                if end == first:
                    raise
                size = (end - first + 1) // 2
                continue
            yield from sorted({int(log["blockNumber"], 16) for log in logs})
            # The limit may have been met only because that stretch was crowded.
            first, size = end + 1, min(_LOG_PAGE, size + size // 8 + 1)

    def numbered(self, numbers: Sequence[int], markers: Collection[str]) -> Iterator[RawBlock]:
        for block in self._each("eth_getBlockByNumber", ((hex(n), False) for n in numbers)):
            if block is None:
                raise Unavailable("The node lacks a block. It may be reorganising, or pruned.")
            if not may_hold(unhex(block["logsBloom"]), markers):
                yield RawBlock(header_of(block), None, None)
                continue
            full, receipts = self._body(block)
            if full is None or receipts is None or None in receipts:
                raise Unavailable("The node lacks a block's receipts. It may be pruned.")
            if any(receipt["blockHash"] != block["hash"] for receipt in receipts):
                raise Unavailable("The node is reorganising.")
            transactions = tuple(map(transaction_of, full["transactions"]))
            yield RawBlock(header_of(block), transactions, tuple(map(receipt_of, receipts)))

    def number_of(self, hash: bytes) -> int | None:
        block = self.call("eth_getBlockByHash", f"0x{hash.hex()}", False)
        if block and self.holds(number := int(block["number"], 16), hash):
            return number
        return next((receipt.block for receipt in self.receipts([hash]).values()), None)

    def _body(self, block: Json) -> tuple[Any, Any]:
        """The block with its transactions, and its receipts, in a way that the node knows."""
        whole = "eth_getBlockByHash", (block["hash"], True)
        ways = self._receipts_by
        for place, way in enumerate(ways):
            with suppress(Refusal):
                full, receipts = self._batch([whole, ("eth_getBlockReceipts", (block[way],))])
                if receipts is not None:
                    self._receipts_by = ways[place:]
                    return full, receipts
        receipts = list(self._each("eth_getTransactionReceipt", zip(block["transactions"])))
        if None not in receipts:
            self._receipts_by = []
        return self._batch([whole])[0], receipts

    def nonce(self, address: str) -> int:
        return int(self.call("eth_getTransactionCount", f"0x{address}", "latest"), 16)

    def balance(self, address: str) -> int:
        return int(self.call("eth_getBalance", f"0x{address}", "latest"), 16)

    def fees(self) -> Fees:
        base = int(self._block("latest")["baseFeePerGas"], 16)
        tip = max(0, int(self.call("eth_gasPrice"), 16) - base)
        return Fees(2 * base + tip, tip)

    def gas_limit(self) -> int:
        # A little under the block's, which each block may lower.
        return min(_MAX_GAS, int(self._block("latest")["gasLimit"], 16) * 95 // 100)

    def estimate_gas(self, sender: str | None, code: bytes) -> int:
        call = {"data": f"0x{code.hex()}"} | ({"from": f"0x{sender}"} if sender else {})
        return int(self.call("eth_estimateGas", call), 16)

    def gas_per_record(self) -> int:
        return self.estimate_gas(None, _PROBE) * 105 // 100 // _PROBE_SLOTS

    def send(self, signed: bytes) -> None:
        try:
            self.call("eth_sendRawTransaction", f"0x{signed.hex()}")
        except Refusal as refusal:
            # Not every wording is known, and not every node shows its pool by hash.
            asked = "eth_getTransactionByHash", f"0x{keccak(signed).hex()}"
            if not _KNOWN.search(str(refusal)) and self.call(*asked) is None:
                raise

    def receipts(self, transaction_hashes: Collection[bytes]) -> dict[bytes, Receipt]:
        answers = self._each(
            "eth_getTransactionReceipt", ([f"0x{h.hex()}"] for h in transaction_hashes)
        )
        mined = [answer for answer in answers if answer and answer["blockNumber"]]
        if not mined:
            return {}
        newest = int(self.call("eth_blockNumber"), 16)
        blocks = self._each("eth_getBlockByNumber", ((r["blockNumber"], False) for r in mined))
        receipts = (
            Receipt(
                unhex(receipt["transactionHash"]),
                receipt["status"] == "0x1",
                int(block["number"], 16),
                unhex(block["hash"]),
                int(block["timestamp"], 16),
                final=newest - int(block["number"], 16) + 1 >= self._confirmations,
            )
            for receipt, block in zip(mined, blocks, strict=True)
            if block and block["hash"] == receipt["blockHash"]  # Or it was reorganised meanwhile.
        )
        return {receipt.transaction: receipt for receipt in receipts}

    def revert_data(self, sender: str, to: str, data: bytes) -> bytes | None:
        call = {"from": f"0x{sender}", "data": f"0x{data.hex()}"}
        if to:
            call["to"] = f"0x{to}"
        try:
            self.call("eth_call", call, "latest")
        except Refusal as refusal:
            found = refusal.data.get("data") if isinstance(refusal.data, dict) else refusal.data
            return unhex(found) if re.fullmatch("0x([0-9a-f]{2})*", str(found)) else b""
        return None

    def _block(self, name: str) -> Any:
        if block := self.call("eth_getBlockByNumber", name, False):
            return block
        raise Unavailable(f"The node lacks block {name}.")

    def _each(self, method: str, questions: Iterable[Sequence[object]]) -> Iterator[Any]:
        calls = ((method, params) for params in questions)
        while page := list(islice(calls, _PAGE)):
            yield from self._batch(page)

    def _batch(self, calls: Sequence[tuple[str, Sequence[object]]]) -> list[Any]:
        """Answers stay as the node wrote them, since blocks are hashed again from those."""
        is_probe = self._is_silent  # Then one caller waits for an answer, and the others do not.
        if is_probe and not self._probing.acquire(blocking=False):
            raise NoAnswer
        provider = self._quick if _SLOW.isdisjoint(method for method, _ in calls) else self._slow
        try:
            answers: Any = provider.make_batch_request([(RPCEndpoint(m), p) for m, p in calls])
            self._is_silent = False
            if not isinstance(answers, list) or len(answers) != len(calls):
                raise ValueError
        except requests.Timeout:
            self._is_silent = True
            raise NoAnswer from None
        except (
            requests.RequestException,
            Web3Exception,
            ValueError,
            TypeError,
            AttributeError,
        ) as error:
            # The error's own text may hold the address, and an address may hold a secret.
            raise Unavailable(f"The node cannot be reached ({type(error).__name__}).") from None
        finally:
            if is_probe:
                self._probing.release()
        for answer in answers:
            if answer.get("error") and _INDEXING not in str(answer["error"]):
                raise Refusal(answer["error"])
        return [answer.get("result") for answer in answers]
