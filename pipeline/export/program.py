"""The program of a Python export: its options, and the table that it prints."""

import argparse
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.reference_scorer import Json, probability_of_default
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.headers import match_columns, read_pairs
from scoretrail.ledger.tapes.options import Reading
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import delimited
from scoretrail.ledger.tapes.text import Text
from scoretrail.ledger.tapes.writer import write_csv


def main(model_json: str, schema_json: str) -> None:
    parser = argparse.ArgumentParser(description="Print each applicant's probability of default.")
    parser.add_argument("file", type=Path, help="a CSV of applicants")
    parser.add_argument("--date-order", choices=["dmy", "mdy"], help="how to read 01/02/2024")
    parser.add_argument("--date-format", action="append", default=[], metavar="[COLUMN=]FORMAT")
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="how to read 1.234")
    parser.add_argument("--encoding", help="of a file that is not Unicode")
    parser.add_argument("--columns", type=Path, metavar="FILE", help="a header, one name a line")
    parser.add_argument("--rename", action="append", default=[], metavar="HEADER=COLUMN")
    try:
        table = _table(parser.parse_args(), json.loads(model_json), json.loads(schema_json))
    except (BadInput, OSError, UnicodeError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    sys.stdout.buffer.write(table.encode())


def _table(given: argparse.Namespace, model: Json, fields: Json) -> str:
    """Made in full first, so that a bad row is an error and not half a table."""
    schema = Schema(columns=tuple(Column(**each) for each in fields["columns"]))
    names = given.columns.read_text("utf-8-sig").splitlines() if given.columns else []
    reading = Reading(
        date_order=given.date_order,
        date_format=tuple(given.date_format),
        decimal=given.decimal,
        columns=tuple(filter(str.strip, names)),
        rename=read_pairs("rename", "HEADER=COLUMN", given.rename),
    )
    with given.file.open("rb") as file:
        text = Text(file, given.encoding, fields["encoding"])
        tape = delimited(text, reading, [*(c.name for c in schema.columns), *reading.rename])
        present = {column.name for column in match_columns(tape.headers, schema.columns).values()}
        keys = [name for name in fields["keys"] if name in present]
        rows: Iterable[Row] = Rows(tape, schema, [*keys, *(c["name"] for c in model["columns"])])
        if text.encoding == "cp1252" and not (given.encoding or fields["encoding"]):
            _check_code_page(model, rows)
        out = io.StringIO(newline="")
        write_csv(out, ["row", *keys, "pd"], _scored(model, schema, keys, rows))
    return out.getvalue()


def _scored(
    model: Json, schema: Schema, keys: Sequence[str], rows: Iterable[Row]
) -> Iterator[list[object]]:
    numbers = {column.name for column in schema.columns if column.type == "number"}
    codes = {c["name"] for c in model["columns"] if c["kind"] == "category"} & numbers
    for row in rows:
        if row.problems:
            raise BadInput("The applicants cannot be scored.", row.problems)
        spelled = {
            name: f"{Decimal(repr(float(row.values[name]))).normalize():f}"
            for name in codes & row.values.keys()
        }
        pd = probability_of_default(model, row.values | spelled)
        yield [row.number, *map(row.values.get, keys), pd]


def _check_code_page(model: Json, rows: Iterable[Row]) -> None:
    """Read in the wrong code page, a known category would be scored as a rare one."""
    levels = {
        c["name"]: c["levels"] for c in model["columns"] if not "".join(c["levels"]).isascii()
    }
    if not levels:
        return
    doubt = None
    for row in rows:
        for name, known in levels.items():
            if not (value := row.values.get(name, "")).isascii():
                if " ".join(value.casefold().split()) in known:
                    return
                doubt = doubt or f"row {row.number}, column {name!r}, reads as {value!r}"
    if doubt:
        raise BadInput(f"The file is not Unicode. As cp1252, {doubt}. Give its --encoding.")
