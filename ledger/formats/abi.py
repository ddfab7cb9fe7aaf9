"""Calls, events and errors of the registries, as bytes.

Arguments go by the Python spelling of their Solidity names, with hashes as hexadecimal text.
A batch's UIDs stay packed in one string of bytes. eth-abi takes eighty times as long over them one
by one, and an audit reads every UID.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from eth_abi.abi import decode, encode
from eth_hash.auto import keccak
from eth_utils.abi import abi_to_signature
from pydantic.alias_generators import to_snake

from scoretrail.contracts.builds import Build

_UIDS = "bytes32[]"
_snake = cache(to_snake)


@cache
def _entries(build: Build, kind: str) -> dict[bytes, Any]:
    """A contract's functions, events or errors, by the hash of their signature."""
    entries = (entry for entry in build.abi if entry["type"] == kind)
    return {keccak(abi_to_signature(entry).encode()): entry for entry in entries}


def encode_call(build: Build, function: str, argument: Callable[[str], Any]) -> bytes:
    """A transaction's data, from the value that `argument` gives for each name.

    A function's arguments follow its selector, and the constructor's follow the creation code.
    """
    if function == "constructor":
        [inputs] = (entry["inputs"] for entry in build.abi if entry["type"] == function)
        return build.bytecode + _encode(inputs, argument)
    functions = _entries(build, "function").items()
    signature, inputs = next((key, f["inputs"]) for key, f in functions if f["name"] == function)
    return signature[:4] + _encode(inputs, argument)


def _encode(inputs: Sequence[Any], argument: Callable[[str], Any]) -> bytes:
    types = [each["type"] for each in inputs]
    values = [
        bytes.fromhex("".join(value)) if each["type"].startswith(("bytes", "address")) else value
        for each in inputs
        for value in [argument(_snake(each["name"]))]
    ]
    data = bytearray(encode(["bytes" if t == _UIDS else t for t in types], values))
    if _UIDS in types:  # They differ from bytes only in that their length counts words.
        place = types.index(_UIDS)
        start = int.from_bytes(data[32 * place :][:32])
        data[start : start + 32] = (len(values[place]) // 32).to_bytes(32)
    return bytes(data)


def decode_event(build: Build, topics: Sequence[bytes], data: bytes) -> tuple[str, dict[str, Any]]:
    event = _entries(build, "event")[topics[0]]
    indexed_first = sorted(event["inputs"], key=lambda argument: not argument["indexed"])
    indexed, others = indexed_first[: len(topics) - 1], indexed_first[len(topics) - 1 :]
    return event["name"], _decode(indexed, b"".join(topics[1:])) | _decode(others, data)


def describe_error(build: Build, data: bytes) -> str:
    """A revert as Solidity would write it, such as `DuplicateRecord(uid=9f...)`."""
    for signature, error in _entries(build, "error").items():
        if signature[:4] == data[:4]:
            arguments = _decode(error["inputs"], data[4:]).items()
            return f"{error['name']}({', '.join(f'{k}={v}' for k, v in arguments)})"
    return f"reverted with 0x{data.hex()}"


def _decode(inputs: Sequence[Any], data: bytes) -> dict[str, Any]:
    types = [argument["type"] for argument in inputs]
    found = decode(["uint256" if type == _UIDS else type for type in types], data)
    values = {}
    for argument, type, value in zip(inputs, types, found, strict=True):
        if type == _UIDS:  # What was read is where their number stands.
            value = data[value + 32 :][: 32 * int.from_bytes(data[value : value + 32])]
        elif type in ("bytes32", "address"):
            value = value.hex() if type == "bytes32" else value[2:].lower()
        values[_snake(argument["name"])] = value
    return values
