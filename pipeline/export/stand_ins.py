"""What a Python export has in place of the few names that need pydantic or chardet.

The export's schema was checked when it was committed, so these types only hold their fields.
"""

import codecs
from types import SimpleNamespace

Type = str


class Frozen:
    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)


Column = Schema = Reading = Frozen


def _detect(sample: bytes, **_: object) -> dict[str, str]:
    """Tells Unicode from Windows-1252. Any other encoding has to be given."""
    if sample.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return {"encoding": "utf-32"}
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return {"encoding": "utf-16"}
    return {"encoding": "utf-8" if sample.decode(errors="ignore").encode() == sample else "cp1252"}


chardet = SimpleNamespace(detect=_detect)
