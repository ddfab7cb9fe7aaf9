"""The embedded chain's blocks, transactions and receipts as Ethereum's JSON-RPC writes them."""

from typing import Any

import rlp
from eth_hash.auto import keccak

from scoretrail.ledger.chain.encodings import HEADER, HEADER_NUMBERS, TRANSACTIONS, Json
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import read_transaction


def data(value: bytes) -> str:
    return f"0x{value.hex()}"


def quantity(value: bytes) -> str:
    return hex(int.from_bytes(value))


def block_view(block: RawBlock, *, full: bool) -> Json:
    fields = zip(HEADER, rlp.decode(block.header), strict=False)
    view: Json = {
        name: (quantity if name in HEADER_NUMBERS else data)(value) for name, value in fields
    }
    transactions = block.transactions or ()
    view |= {
        "hash": data(keccak(block.header)),
        "totalDifficulty": "0x0",
        "uncles": [],
        "withdrawals": [],
    }
    view["size"] = hex(len(rlp.encode([rlp.decode(block.header), list(transactions), [], []])))
    view["transactions"] = [
        _transaction(view, index, each) if full else data(keccak(each))
        for index, each in enumerate(transactions)
    ]
    return view


def receipt_views(block: RawBlock) -> list[Json]:
    views: list[Json] = []
    used = logged = 0
    for transaction, receipt in zip(
        block_view(block, full=True)["transactions"], block.receipts or (), strict=True
    ):
        status, cumulative, bloom, logs = rlp.decode(receipt[1:])
        place = {
            name: transaction[name] for name in ("blockHash", "blockNumber", "transactionIndex")
        }
        place["transactionHash"] = transaction["hash"]
        views.append(
            {
                **place,
                **{name: transaction[name] for name in ("from", "to", "type")},
                "contractAddress": transaction["creates"],
                "status": quantity(status),
                "cumulativeGasUsed": quantity(cumulative),
                "gasUsed": hex(int.from_bytes(cumulative) - used),
                "effectiveGasPrice": transaction["gasPrice"],
                "logsBloom": data(bloom),
                "logs": [
                    {
                        **place,
                        "address": data(address),
                        "topics": list(map(data, topics)),
                        "data": data(payload),
                        "logIndex": hex(index),
                        "removed": False,
                    }
                    for index, (address, topics, payload) in enumerate(logs, logged)
                ],
            }
        )
        used, logged = int.from_bytes(cumulative), logged + len(logs)
    return views


def _transaction(block: Json, index: int, encoded: bytes) -> Json:
    sent = read_transaction(encoded)
    if sent is None:
        raise ValueError("the block holds a transaction of a type that scoretrail does not send")
    fields: dict[str, Any] = dict(
        zip((*TRANSACTIONS[2], "yParity", "r", "s"), rlp.decode(encoded[1:]), strict=True)
    )
    listed = [
        {"address": data(a), "storageKeys": list(map(data, keys))}
        for a, keys in fields.pop("accessList")
    ]
    view: Json = {
        name: quantity(value) for name, value in fields.items() if name not in ("to", "input")
    }
    price = int(block["baseFeePerGas"], 16) + int(view["maxPriorityFeePerGas"], 16)
    return view | {
        "type": "0x2",
        "hash": data(keccak(encoded)),
        "blockHash": block["hash"],
        "blockNumber": block["number"],
        "transactionIndex": hex(index),
        "from": f"0x{sent.sender}",
        "to": data(fields["to"]) if fields["to"] else None,
        "creates": sent.created and f"0x{sent.created}",
        "input": data(fields["input"]),
        "accessList": listed,
        "gasPrice": hex(min(price, int(view["maxFeePerGas"], 16))),
        "v": view["yParity"],
    }
