"""A file as lines of text, and those lines as delimited rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from typing import TYPE_CHECKING, BinaryIO

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.messages import Message, Option
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Line
from scoretrail.ledger.tapes.packing import Cursor, refusing_damage, unpacked

if TYPE_CHECKING:
    from _csv import Reader

_ADVICE = Message(
    "Save it as UTF-8, or name its encoding with {option.encoding}, such as cp1250 or gb18030."
)
_SEPARATORS = ",;\t|"
_SAMPLE, _ASCII = 2000, bytes(range(128))
_CELL = re.compile(rb'[^\r\n,;\t"]+')
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{number}" for number in (850, 866, 932, 949, *range(1250, 1259))),
    *("mac-roman", "iso8859-2", "koi8-r", "gb18030", "big5"),
)


def _encoding_of(
    start: bytes, cells: list[bytes], given: str | None, remembered: str | None
) -> str:
    """chardet's answer for Unicode and Windows-1252. About other code pages it is often wrong."""
    if not cells and b"\0" not in start:  # All is ASCII, and chardet is slow to load its models.
        return given or "utf-8"
    import chardet

    plain = filter(bytes.isascii, start[:2000].splitlines())  # They tell the language.
    sample = start if b"\0" in start else b"\n".join((*cells, *plain))
    guess = chardet.detect(sample, compat_names=False, include_encodings=_ENCODINGS)["encoding"]
    if cells and str(guess).startswith("utf-8"):  # Whatever a monthly script says of last month's.
        return "utf-8"
    if given or str(guess).startswith("utf") or not cells:
        return given or (str(guess) if b"\0" in start else "utf-8")
    if remembered or guess is None:
        return remembered or "cp1252"
    for cell in cells:
        if cell.decode(errors="ignore").encode() == cell:
            raise BadInput("Only a part of the file is UTF-8. " + _ADVICE)
        guessed, western = (cell[:60].decode(each, "replace") for each in (guess, "cp1252"))
        if cell.decode(guess, "replace") != cell.decode("cp1252", "replace"):
            raise BadInput.of(
                "The text is not Unicode, and looks most like {guess}. Give {as_guessed} to "
                "read {guessed!r}, {as_western} to read {western!r}, or another encoding. "
                "A portfolio remembers it.",
                guess=guess,
                as_guessed=Option("encoding", guess),
                guessed=guessed,
                as_western=Option("encoding", "cp1252"),
                western=western,
            )
    return "cp1252"


class Text:
    def __init__(
        self,
        file: BinaryIO,
        given: str | None,
        remembered: str | None,
        most_rows: int = limits.MAX_ROWS,
    ) -> None:
        self._file, self._most_rows = file, most_rows
        start, cells = self._measure()
        try:
            given, remembered = (name and codecs.lookup(name).name for name in (given, remembered))
        except (LookupError, ValueError):
            raise _unknown_encoding(given or remembered) from None
        self.encoding = _encoding_of(start, cells, given, remembered)

    def _measure(self) -> tuple[bytes, list[bytes]]:
        """Check the limits before anything is parsed.

        Returns the file's start, and cells that between them have every byte that is not ASCII.
        """
        cursor, size, feeds, returns = Cursor(self._file), 0, 0, 0
        start, cells, seen = b"", dict[bytes, bool](), _ASCII
        with refusing_damage(), unpacked(cursor) as stream:
            while block := stream.read(1 << 16) + stream.readline(limits.MAX_ROW):
                start = start or block[: 1 << 16]
                if block.translate(None, seen if len(cells) >= _SAMPLE else _ASCII):
                    for cell in filterfalse(bytes.isascii, _CELL.findall(block)):
                        if (new := cell.translate(None, seen)) or len(cells) < _SAMPLE:
                            cells.setdefault(cell, not new)
                            seen += bytes({*new})
                size += len(block)
                feeds += block.count(b"\n")
                returns += block.count(b"\r")
                limits.check_unpacked(size, cursor.tell())
                limits.check(max(feeds, returns) - 1, self._most_rows, "rows")
        return start, sorted(cells, key=cells.__getitem__)

    def lines(self, longest: int = limits.MAX_ROW) -> Iterator[str]:
        with refusing_damage(), unpacked(Cursor(self._file)) as content:
            try:
                with io.TextIOWrapper(content, self.encoding, newline="") as stream:
                    while line := stream.readline(longest + 1):
                        limits.check(len(line), longest, "characters in a line")
                        yield line.removeprefix("\ufeff")
            except LookupError:
                raise _unknown_encoding(self.encoding) from None
            except UnicodeError:
                raise BadInput(f"The file is not all {self.encoding} text. " + _ADVICE) from None

    def separator(self) -> str:
        """The one that cuts the most of the first rows into the same number of cells."""
        head = [line[: 1 << 16] for line in islice(filter(str.strip, self.lines()), 100)]

        def agreement(separator: str) -> tuple[int, int]:
            widths: Counter[int] = Counter()
            with suppress(csv.Error):
                widths.update(map(len, _cells(head, separator, strict=False)))
            return max(((n * min(w, 5), w) for w, n in widths.items() if w > 1), default=(0, 0))

        def rows_cut(separator: str) -> int:
            score, width = agreement(separator)
            return score // min(width or 1, 5)

        # Text is full of spaces, so they separate only where they fit more rows than a mark does.
        best = max(_SEPARATORS, key=agreement)
        return " " if rows_cut(" ") > max(rows_cut(best), 0.6 * len(head)) else best

    def rows(self, separator: str) -> Iterator[Line]:
        """Each row with the number of the line on which it starts."""
        number, size = 1, 0

        def metered() -> Iterator[str]:
            nonlocal size
            for line in self.lines():
                size += len(line)
                limits.check(size, limits.MAX_ROW, "characters in a row")
                yield line

        # Unless it is strict, the reader lets one open quote swallow the loans after it.
        reader = _cells(metered(), separator, strict=True)
        try:
            for cells in reader:
                yield number, cells
                number, size = reader.line_num + 1, 0
        except csv.Error as error:
            if "field limit" in str(error):
                raise TooLarge(
                    f"Row {number} has an open quote, or a cell past the limit of "
                    f"{limits.MAX_CELL:,} characters."
                ) from None
            raise BadInput(f"Row {number} has a misplaced or open quote ({error}).") from None


def _cells(lines: Iterable[str], separator: str, *, strict: bool) -> "Reader":
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _unknown_encoding(name: str | None) -> BadInput:
    given = Option("encoding", name)
    return BadInput.of("{given} is no known encoding.", given=given, field="encoding")
