"""Workbooks: xlsx, xlsb, xls and ods.

Calamine holds a sheet as a full grid and aborts the process if it cannot have the memory, which
two distant cells are enough to ask for. So it runs in a child process.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any, BinaryIO
from xml.etree import ElementTree

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Lines, Unreadable, cell_of
from scoretrail.ledger.tapes.child import read_in_child, serve

_BOOK = "xl/workbook.xml"
_NO_VALUE = "is a formula with no stored value. Open the workbook in a spreadsheet and save it"


def read_workbook(file: BinaryIO, sheet: str | None) -> Lines:
    return read_in_child(__name__, "workbook", file, limits.MAX_WORKBOOK, sheet)


def _rows(content: bytes, wanted: str | None) -> Iterator[list[Cell]]:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [s.name for s in sheets if s.name.strip().casefold() == wanted.strip().casefold()]
    filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    # A cover page or a note is no table. Between two tables only the user can choose.
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) != 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        found = f"{len(tables) or 'no'} sheets with data" + (f" named {wanted!r}" if wanted else "")
        raise BadInput.of(
            "The workbook has {found}. Choose one with {option.sheet}: {listed}.",
            found=found,
            listed=listed,
            field="sheet",
        )
    [table] = tables
    limits.check(table.width, limits.MAX_COLUMNS, "columns")
    formulas, (_, left) = _uncalculated(content, table.name), table.start or (0, 0)
    lacking = max(formulas, default=0) - (table.end or (0, 0))[0] - 1
    rows: Iterator[Any] = chain(
        table.iter_rows(preserve_errors=True), repeat([""] * table.width, lacking)
    )
    for number, row in enumerate(rows, 1):
        cells = [cell.value if isinstance(cell, CellError) else cell_of(cell) for cell in row]
        for column, formula in formulas.get(number, ()):
            if 0 <= column - left < len(cells):
                cells[column - left] = Unreadable(f"={formula[:100]}", _NO_VALUE)
        yield cells


def _uncalculated(content: bytes, sheet: str) -> dict[int, list[tuple[int, str]]]:
    """By row, the column and text of each formula in an xlsx sheet that no program has worked out.

    Calamine reads those as empty, or as the 0 that some writers leave in their place.
    """
    found: dict[int, list[tuple[int, str]]] = defaultdict(list)
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive is None or _BOOK not in archive.namelist():
        return found
    book = ElementTree.fromstring(archive.read(_BOOK))
    [link] = (
        value
        for each in book.iterfind(".//{*}sheet")
        for name, value in each.items()
        if each.get("name") == sheet and name.endswith("}id")
    )
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    [target] = (each.attrib["Target"] for each in links if each.get("Id") == link)
    path = target[1:] if target.startswith("/") else f"xl/{target}"
    if not re.search(rb"[<:]f[ >/]", archive.read(path)):  # Most sheets are spared the parsing.
        return found
    is_stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    for _, element in ElementTree.iterparse(archive.open(path)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[{*}f]"):
                value = cell.findtext("{*}v")
                place = re.fullmatch(r"([A-Z]+)([0-9]+)", cell.get("r", ""))
                is_text = value is not None and cell.get("t") == "str"
                if place and not is_text and (not value or (is_stale and value == "0")):
                    column = sum((ord(c) - 64) * 26**n for n, c in enumerate(place[1][::-1]))
                    limits.check(int(place[2]), limits.MAX_ROWS, "rows")
                    found[int(place[2])].append((column - 1, cell.findtext("{*}f", "")))
            element.clear()
    return found


if __name__ == "__main__":
    serve(_rows)
