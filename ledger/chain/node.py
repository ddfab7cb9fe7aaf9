"""An external chain, over JSON-RPC. It needs only the standard `eth_` methods."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import httpx
from eth_hash.auto import keccak

from scoretrail.ledger.chain.connection import Fees, Receipt
from scoretrail.ledger.chain.encodings import header_of, receipt_of, transaction_of, unhex
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import may_hold

_PAGE = 50
"""Requests in one batch, which nodes limit."""
_MAX_GAS = 2**24
"""EIP-7825's limit on one transaction."""


class Refusal(Unavailable):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"The node answered: {str(error.get('message'))[:300]}")
        self.data = error.get("data")


class Node:
    def __init__(self, url: str, confirmations: int) -> None:
        self._client = httpx.Client(timeout=120)
        self._url, self._confirmations = url, confirmations
        self.chain_id = int(self.call("eth_chainId"), 16)

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, *params: object) -> Any:
        return self._batch([(method, params)])[0]

    def head(self) -> tuple[int, bytes]:
        number = max(0, int(self.call("eth_blockNumber"), 16) + 1 - self._confirmations)
        return number, self.block_hash(number)

    def block_hash(self, number: int) -> bytes:
        return unhex(self._block(hex(number))["hash"])

    def blocks(self, first: int, last: int, addresses: Collection[str]) -> Iterator[RawBlock]:
        for start in range(first, last + 1, _PAGE):
            numbers = range(start, min(start + _PAGE, last + 1))
            for block in self._batch([("eth_getBlockByNumber", (hex(n), False)) for n in numbers]):
                if block is None:
                    raise Unavailable("The node lacks a block. It may be reorganising, or pruned.")
                if not may_hold(unhex(block["logsBloom"]), addresses):
                    yield RawBlock(header_of(block), None, None)
                    continue
                full, receipts = self._batch(
                    [
                        ("eth_getBlockByHash", (block["hash"], True)),
                        ("eth_getBlockReceipts", (block["hash"],)),
                    ]
                )
                if full is None or receipts is None:
                    raise Unavailable("The node lacks a block's receipts. It may be pruned.")
                transactions = tuple(map(transaction_of, full["transactions"]))
                yield RawBlock(header_of(block), transactions, tuple(map(receipt_of, receipts)))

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

    def send(self, signed: bytes) -> None:
        try:
            self.call("eth_sendRawTransaction", f"0x{signed.hex()}")
        except Refusal:
            # Nodes word "already known" in many ways, so ask instead.
            if self.call("eth_getTransactionByHash", f"0x{keccak(signed).hex()}") is None:
                raise

    def receipt(self, transaction_hash: bytes) -> Receipt | None:
        receipt = self.call("eth_getTransactionReceipt", f"0x{transaction_hash.hex()}")
        if receipt is None or receipt["blockNumber"] is None:
            return None
        block, newest = self._batch(
            [("eth_getBlockByNumber", (receipt["blockNumber"], False)), ("eth_blockNumber", ())]
        )
        if block is None or block["hash"] != receipt["blockHash"]:
            return None  # Reorganised between the two questions.
        number = int(block["number"], 16)
        final = int(newest, 16) - number + 1 >= self._confirmations
        return Receipt(receipt["status"] == "0x1", number, int(block["timestamp"], 16), final)

    def revert_data(self, sender: str, to: str, data: bytes) -> bytes:
        try:
            self.call(
                "eth_call",
                {"from": f"0x{sender}", "to": f"0x{to}", "data": f"0x{data.hex()}"},
                "latest",
            )
        except Refusal as refusal:
            return unhex(refusal.data) if isinstance(refusal.data, str) else b""
        return b""

    def _block(self, name: str) -> Any:
        if block := self.call("eth_getBlockByNumber", name, False):
            return block
        raise Unavailable(f"The node lacks block {name}.")

    def _batch(self, calls: Sequence[tuple[str, Sequence[object]]]) -> list[Any]:
        body = [
            {"jsonrpc": "2.0", "id": id, "method": m, "params": p}
            for id, (m, p) in enumerate(calls)
        ]
        try:
            answers = self._client.post(self._url, json=body).raise_for_status().json()
            by_id = {answer["id"]: answer for answer in answers}
            answers = [by_id[id] for id in range(len(calls))]
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError, KeyError) as error:
            # The error's own text may hold the address, and an address may hold a secret.
            raise Unavailable(f"The node cannot be reached ({type(error).__name__}).") from None
        for answer in answers:
            if answer.get("error"):
                raise Refusal(answer["error"])
        return [answer.get("result") for answer in answers]
