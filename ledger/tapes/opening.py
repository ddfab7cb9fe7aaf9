"""Opens a lender's file as a tape.

The content tells the form, whatever the file is called. It may be delimited text, JSON or JSON
Lines, each also as gzip, bzip2, xz or zip; an Excel or OpenDocument workbook; Parquet with flat
columns; or a SAS data set or transport file. Text that is not clearly Unicode or Windows-1252 is
refused with a guess at its encoding.
"""

from collections.abc import Sequence
from typing import BinaryIO

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes.documents import json_records
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.packing import Cursor, open_archive, refusing_damage, unpacked
from scoretrail.ledger.tapes.sas import SAS_SIGNATURES, read_sas
from scoretrail.ledger.tapes.tape import Tape, delimited, laid_out, tabulate, with_headers
from scoretrail.ledger.tapes.text import Text
from scoretrail.ledger.tapes.workbook import read_workbook

_PARQUET, _ZIP, _XLS = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}


def open_tape(file: BinaryIO, name: str, reading: Reading, expected: Expected = Expected()) -> Tape:
    """Open a seekable file. Its content tells its form; `name` is mainly for messages."""
    try:
        return _open(file, name, reading, [*expected.columns, *reading.rename], expected.encoding)
    except BadInput as error:
        raise error.within(name) from error


def _open(
    file: BinaryIO, name: str, reading: Reading, expected: Sequence[str], remembered: str | None
) -> Tape:
    with refusing_damage():
        signature = Cursor(file).read(32)
        start = signature[:4]
        workbook = start == _XLS or (
            start == _ZIP and not _WORKBOOK_PARTS.isdisjoint(open_archive(Cursor(file)).namelist())
        )
    if workbook:
        return laid_out(read_workbook(file, reading.sheet), reading, expected, "")
    if start == _PARQUET:
        from scoretrail.ledger.tapes.parquet import read_parquet

        names, lines, orders = read_parquet(file, reading.encoding)
        tape = with_headers(names, lines, reading)
        tape.orders = {tape.headers[names.index(name)]: order for name, order in orders.items()}
        return tape
    if signature.startswith(SAS_SIGNATURES):
        tape = with_headers(*read_sas(file, reading.encoding), reading)
        tape.from_sas = True
        return tape
    with refusing_damage(), unpacked(Cursor(file)) as stream:
        content = stream.read(512)
    if (
        content.startswith((_PARQUET, _ZIP, _XLS, b"\x1f\x8b", *SAS_SIGNATURES))
        or content[257:262] == b"ustar"
    ):
        raise BadInput("Only a file of text can be read from inside an archive. Unpack it first.")
    if content.lstrip().lower().startswith((b"%pdf", b"<?xml", b"<!doctype", b"<html", b"<table")):
        raise BadInput("This is a PDF, HTML or XML file. Save the table as CSV or xlsx.")
    text = Text(file, reading.encoding, remembered)
    if records := json_records(text, named_so=name.lower().endswith((".json", ".jsonl"))):
        tape = with_headers(*tabulate(records), reading)
        tape.omissions = "missing"
    else:
        tape = delimited(text, reading, expected)
    if reading.encoding and not text.encoding.startswith(("utf", "ascii")):
        tape.code_page = text.encoding
    return tape
