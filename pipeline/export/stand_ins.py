"""What a Python export has in place of the names whose definitions need other libraries."""

import codecs
from types import SimpleNamespace


class Frozen:
    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)


class Column(Frozen):
    pass


class Schema(Frozen):
    pass


def _detect(sample: bytes, **_: object) -> dict[str, str]:
    if sample.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return {"encoding": "utf-32"}
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return {"encoding": "utf-16"}
    return {"encoding": "utf-8" if sample.decode(errors="ignore").encode() == sample else "cp1252"}


chardet = SimpleNamespace(detect=_detect)
