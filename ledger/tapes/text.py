"""A file as lines of text, and those lines as delimited rows."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

import chardet

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Line
from scoretrail.ledger.tapes.packing import Cursor, refusing_damage, unpacked

if TYPE_CHECKING:
    from _csv import Reader

_ADVICE = "Save it as UTF-8, or name its encoding with --encoding, such as cp1250 or gb18030."
_SEPARATORS = ",;\t|"
_SAMPLE, _ASCII = 4 << 20, bytes(range(128))


def _detected(sample: bytes, high_bytes: bytes, remembered: str | None) -> str:
    """chardet's answer for Unicode and Windows-1252. About other code pages it is often wrong."""
    guess = chardet.detect(sample, max_bytes=_SAMPLE, compat_names=False)["encoding"] or "utf-8"
    if guess.startswith("utf") or not high_bytes:
        return guess if guess.startswith("utf-") and guess != "utf-7" else "utf-8"
    if remembered:
        return remembered
    if guess in ("cp1252", "iso8859-1") or (
        high_bytes.decode(guess, "replace") == high_bytes.decode("cp1252", "replace")
    ):
        return "cp1252"
    raise BadInput(
        f"The text is not Unicode, and looks most like {guess}. Give --encoding {guess} if that is "
        "right, or else the right one, such as cp1252 for Western Europe. A portfolio remembers it."
    )


class Text:
    def __init__(self, file: BinaryIO, given: str | None, remembered: str | None) -> None:
        self._file = file
        sample, high_bytes = self._measure()
        name = given or _detected(sample, high_bytes, remembered)
        try:
            self.encoding = codecs.lookup(name).name
        except (LookupError, ValueError):
            raise BadInput(f"--encoding {name!r} is no known encoding.") from None

    def _measure(self) -> tuple[bytes, bytes]:
        """Check the limits before anything is parsed.

        Returns a sample from where the file stops being ASCII, and its bytes that are not ASCII.
        """
        cursor, size, feeds, returns = Cursor(self._file), 0, 0, 0
        sample, high = b"", set[int]()
        with refusing_damage(), unpacked(cursor) as stream:
            while block := stream.read(1 << 16):
                if not high:
                    sample = block if size == 0 or not block.isascii() else sample
                elif len(sample) <= _SAMPLE:
                    sample += block
                high.update(block.translate(None, _ASCII))
                size += len(block)
                feeds += block.count(b"\n")
                returns += block.count(b"\r")
                limits.check_unpacked(size, cursor.tell())
                limits.check(max(feeds, returns) - 1, limits.MAX_ROWS, "rows")
        return sample, bytes(high)

    def lines(self, longest: int = limits.MAX_ROW) -> Iterator[str]:
        with refusing_damage(), unpacked(Cursor(self._file)) as content:
            try:
                with io.TextIOWrapper(content, self.encoding, newline="") as stream:
                    while line := stream.readline(longest + 1):
                        limits.check(len(line), longest, "characters in a line")
                        yield line.removeprefix("\ufeff")
            except LookupError:
                raise BadInput(f"--encoding {self.encoding!r} is no known encoding.") from None
            except UnicodeError:
                raise BadInput(f"The file is not all {self.encoding} text. {_ADVICE}") from None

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
