"""The model file of format 1, which is read as one of the present format.

It is a skops archive, whose objects are named by their class. Those names are only labels here:
nothing that a file names is imported.
"""

import io
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import orjson

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.formats import lightgbm_text
from scoretrail.ledger.formats.model_file import MAX_BYTES, ModelSpec

SIGNATURE = b"PK"
"""How a ZIP archive starts."""
_EXPANSION = 200
"""How many times its own size an archive may unpack to."""
_ARRAY = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '<(f4|f8|i8)', 'fortran_order': False, "
    rb"'shape': \((\d+,)?\), \} *\n",
    re.DOTALL,
)
_ITEMS = {b"f4": "<f", b"f8": "<d", b"i8": "<q"}
FAULTS = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)
"""What `zipfile`, and a walk over JSON of any shape, can raise."""


def read(data: bytes) -> ModelSpec:
    """Raises one of FAULTS if the archive is malformed."""
    return _Archive(data).model()


class _Archive:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._limit, self._unpacked = min(MAX_BYTES, _EXPANSION * len(data)), 0

    def model(self) -> ModelSpec:
        content = self._value(orjson.loads(self._file("schema.json")))
        if content["version"] != 1:
            raise BadInput(f"It has format {content['version']}. Upgrade scoretrail.")
        if not isinstance(model := content["model"], ModelSpec):
            raise BadInput("It holds no model.")
        return model

    def _file(self, name: str) -> bytes:
        """A file counts toward the limit each time that it is named."""
        member = self._zip.getinfo(name)
        self._unpacked += max(member.file_size, member.compress_size)
        if self._unpacked > self._limit:
            raise TooLarge(f"The model unpacks past the limit of {self._limit:,} bytes.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput("It is compressed by an unknown method.")
        with self._zip.open(member) as file:
            return file.read(member.file_size)  # With no size, a false one would not stop it.

    def _value(self, node: Any) -> Any:
        match node["__loader__"]:
            case "JsonNode":
                return orjson.loads(node["content"])
            case "NdArrayNode":
                return _numbers(self._file(node["file"]))
            case "TupleNode" | "ListNode":
                return tuple(map(self._value, node["content"]))
            case "DictNode":
                return {key: self._value(item) for key, item in node["content"].items()}
            case "ObjectNode" if node["__class__"] in _OBJECTS:
                return _OBJECTS[node["__class__"]](**self._value(node["content"]))
        raise BadInput(f"It holds a type that is not allowed: {node['__class__']}.")


def _numbers(data: bytes) -> float | tuple[float, ...]:
    """A number or a row of numbers, in NumPy's file format."""
    if not (header := _ARRAY.match(data)):
        raise BadInput("It holds an array that is no row of numbers.")
    numbers = tuple(float(n) for [n] in struct.iter_unpack(_ITEMS[header[1]], data[header.end() :]))
    if len(numbers) != int((header[2] or b"1").rstrip(b",")):
        raise BadInput("It holds an array of another length than it says.")
    return numbers if header[2] else numbers[0]


def _inputs(lookups: Any, fill: Any, low: Any, high: Any) -> list[dict[str, object]]:
    return [
        {"lookup": lookups.get(str(place))}
        | {
            name: number if math.isfinite(number) else None
            for name, number in zip(("fill", "low", "high"), numbers, strict=True)
        }
        for place, numbers in enumerate(zip(fill, low, high, strict=True))
    ]


def _trees(encoding: Any, text: Any, votes: Any) -> dict[str, object]:
    return {"kind": "trees", "inputs": encoding, "votes": votes, "trees": lightgbm_text.read(text)}


def _model(columns: Any, **parts: Any) -> ModelSpec:
    return ModelSpec(format="scoretrail/model/2", columns=tuple(columns.values()), **parts)


_OBJECTS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("Column", "Feature", "Member", "Stack", "Term"), dict),
    "Additive": lambda **parts: {"kind": "additive", **parts},
    "Encoding": _inputs,
    "Model": _model,
    "Trees": _trees,
}
