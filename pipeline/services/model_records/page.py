"""A model's records as CSV, and their counts as a page."""

from pathlib import Path
from typing import TextIO

from scoretrail.ledger.pages.templates import environment
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline.services.model_records.figures import ModelRecords

_HEADERS = ("version", "used", "reason", "test_row", "model_id", "amended_since", "erased")
_WORDS = {True: "yes", False: "no", None: None}
_TEMPLATES = environment(Path(__file__).parent)


def render(result: ModelRecords) -> str:
    return _TEMPLATES.get_template("model_records.html").render(r=result)


def write_records(result: ModelRecords, out: TextIO) -> None:
    names = list(next((each.key for each in result.records if each.key), {}))
    rows = (
        [
            *(each.uid, *map(each.key.get, names), each.version, each.used, each.reason),
            *(_WORDS[each.test_row], each.model_id),
            *(_WORDS[each.amended_since], _WORDS[each.erased]),
        ]
        for each in result.records
    )
    write_csv(out, ["uid", *(f"key:{name}" for name in names), *_HEADERS], rows)
