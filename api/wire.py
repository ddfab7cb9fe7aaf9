"""Evidence as JSON, for an audit from another machine. Bytes travel as base64."""

from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


@cache
def adapter(type: Any) -> TypeAdapter[Any]:
    """It takes and gives a tuple of one, so that the configuration reaches named tuples."""
    return TypeAdapter(tuple[type], config=_CONFIG)
