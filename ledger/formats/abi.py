"""Calls, events and errors of the registries, as bytes.

Arguments go by the Python spelling of their Solidity names, with hashes as hexadecimal text.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from eth_hash.auto import keccak
from pydantic.alias_generators import to_snake

from scoretrail.contracts.artefact import Name, artefact


@cache
def _entries(contract: Name, kind: str) -> dict[bytes, Any]:
    """A contract's functions, events or errors, by the hash of their signature."""
    return {
        keccak(f"{entry['name']}({','.join(_types(entry['inputs']))})".encode()): entry
        for entry in artefact(contract).abi
        if entry["type"] == kind
    }


def _types(inputs: Sequence[Any]) -> list[str]:
    return [argument["type"] for argument in inputs]


def _word(value: Any) -> bytes:
    return bytes.fromhex(value.zfill(64)) if isinstance(value, str) else int(value).to_bytes(32)


def _named(inputs: Sequence[Any], data: bytes) -> dict[str, Any]:
    """Decodes words and arrays of words, which is all that the registries emit.

    A batch's UIDs stay packed. eth-abi takes longer over them than hashing their records does.
    """
    values: dict[str, Any] = {}
    for place, argument in enumerate(inputs):
        name, type, word = to_snake(argument["name"]), argument["type"], data[32 * place :][:32]
        if type.endswith("[]"):
            start = int.from_bytes(word) + 32
            items = data[start : start + 32 * int.from_bytes(data[start - 32 : start])]
            numbers = (int.from_bytes(items[i : i + 32]) for i in range(0, len(items), 32))
            values[name] = items if type == "bytes32[]" else tuple(numbers)
        elif type in ("bytes32", "address"):
            values[name] = word[12 if type == "address" else 0 :].hex()
        else:
            values[name] = any(word) if type == "bool" else int.from_bytes(word)
    return values


def encode_call(contract: Name, function: str, argument: Callable[[str], object]) -> bytes:
    """Calldata, from the value that `argument` gives for each name.

    The registries take only words, arrays of words and bytes. eth-abi takes a tenth of an import
    on a node over them.
    """
    functions = _entries(contract, "function").items()
    signature, inputs = next((key, f["inputs"]) for key, f in functions if f["name"] == function)
    head, tail = signature[:4], b""
    for each in inputs:
        value: Any = argument(to_snake(each["name"]))
        place = _word(32 * len(inputs) + len(tail))
        if each["type"] == "bytes":
            data = bytes.fromhex(value)
            head, tail = head + place, tail + _word(len(data)) + data + bytes(-len(data) % 32)
        elif each["type"].endswith("[]"):
            head, tail = head + place, tail + b"".join(map(_word, [len(value), *value]))
        else:
            head += _word(value)
    return head + tail


def decode_event(
    contract: Name, topics: Sequence[bytes], data: bytes
) -> tuple[str, dict[str, Any]]:
    event = _entries(contract, "event")[topics[0]]
    indexed = [argument for argument in event["inputs"] if argument["indexed"]]
    others = [argument for argument in event["inputs"] if not argument["indexed"]]
    return event["name"], _named(indexed, b"".join(topics[1:])) | _named(others, data)


def describe_error(contract: Name, data: bytes) -> str:
    """A revert as Solidity would write it, such as `DuplicateRecord(uid=9f...)`."""
    for signature, error in _entries(contract, "error").items():
        if signature[:4] == data[:4]:
            arguments = _named(error["inputs"], data[4:]).items()
            return f"{error['name']}({', '.join(f'{k}={v}' for k, v in arguments)})"
    return f"reverted with 0x{data.hex()}"
