"""The reader of format 1 model files: skops archives, whose objects are named by their class.

Those names are only labels here. Nothing that a file names is imported.
"""

import io
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.formats.model_file import MAX_BYTES
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.encoding import Encoding
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.scoring import lightgbm_text
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.scoring.trees import Trees

_OBJECTS: dict[str, Callable[..., object]] = {
    "Additive": Additive,
    "Column": InputColumn,
    "Encoding": lambda lookups, **bounds: Encoding(
        {int(k): v for k, v in lookups.items()}, **bounds
    ),
    "Feature": Feature,
    "Member": Member,
    "Model": ScoringModel,
    "Stack": Stack,
    "Term": Term,
    "Trees": lambda encoding, text, votes: Trees(encoding, lightgbm_text.read(text), votes),
}


def read(data: bytes) -> ScoringModel:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise TooLarge(f"The model is past the limit of {MAX_BYTES:,} bytes.")
        content = _value(orjson.loads(archive.read("schema.json")), archive)
    if content["version"] != 1:
        raise BadInput(f"It has format {content['version']}. Upgrade scoretrail.")
    if not isinstance(model := content["model"], ScoringModel):
        raise BadInput("It holds no model.")
    return model


def _value(node: Any, archive: zipfile.ZipFile) -> Any:
    match node["__loader__"]:
        case "JsonNode":
            return orjson.loads(node["content"])
        case "NdArrayNode":
            return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
        case "TupleNode" | "ListNode":
            return tuple(_value(item, archive) for item in node["content"])
        case "DictNode":
            return {key: _value(item, archive) for key, item in node["content"].items()}
        case "ObjectNode" if node["__class__"] in _OBJECTS:
            return _OBJECTS[node["__class__"]](**_value(node["content"], archive))
    raise BadInput(f"It holds a type that is not allowed: {node['__class__']}.")
