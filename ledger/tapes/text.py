"""A file as lines of text, and those lines as delimited rows."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import charset_normalizer

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Line
from scoretrail.ledger.tapes.packing import Cursor, refusing_damage, unpacked

# Other code pages cannot be told apart from a few names, and a wrong guess would be committed.
_ENCODINGS = ["utf_16", "utf_32", "cp1252"]
_ADVICE = "Save it as UTF-8, or name its encoding with --encoding, such as cp1251 or gb18030."
_SEPARATORS = ",;\t|"


def _encoding_of(sample: bytes) -> str:
    # The library ranks by how natural a text looks, and so can take valid UTF-8 for cp1252.
    if sample.decode(errors="ignore").encode() == sample:
        return "utf_8"
    match = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise BadInput(f"The file is not text in a known encoding. {_ADVICE}")
    return str(match.encoding)


class Text:
    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file = file
        sample = self._measure()
        self._encoding = encoding or _encoding_of(sample)

    def _measure(self) -> bytes:
        """Check the limits before anything is parsed. Returns the first part that is not ASCII."""
        cursor, size, feeds, returns, sample = Cursor(self._file), 0, 0, 0, b""
        with refusing_damage(), unpacked(cursor) as stream:
            while block := stream.read(1 << 16):
                if not sample and not block.isascii():
                    for _ in range(1_000):  # So as not to end inside a character
                        block += b"" if block[-1:].isascii() else stream.read(4)
                    sample = block
                size += len(block)
                feeds += block.count(b"\n")
                returns += block.count(b"\r")
                limits.check_unpacked(size, cursor.tell())
                limits.check(max(feeds, returns) - 1, limits.MAX_ROWS, "rows")
        return sample

    def lines(self, longest: int = limits.MAX_ROW) -> Iterator[str]:
        with refusing_damage(), unpacked(Cursor(self._file)) as content:
            try:
                with io.TextIOWrapper(content, self._encoding, newline="") as stream:
                    while line := stream.readline(longest + 1):
                        limits.check(len(line), longest, "characters in a line")
                        yield line.removeprefix("\ufeff")
            except LookupError:
                raise BadInput(f"--encoding {self._encoding!r} is no known encoding.") from None
            except UnicodeError:
                raise BadInput(f"The file is not all {self._encoding} text. {_ADVICE}") from None

    def separator(self) -> str:
        """The one that cuts the most of the first rows into the same number of cells."""
        head = [line[: 1 << 16] for line in islice(filter(str.strip, self.lines()), 100)]

        def agreement(separator: str) -> tuple[int, int]:
            widths: Counter[int] = Counter()
            with suppress(csv.Error):
                widths.update(
                    map(len, csv.reader(head, delimiter=separator, skipinitialspace=True))
                )
            return max(((n * min(w, 5), w) for w, n in widths.items() if w > 1), default=(0, 0))

        return max(_SEPARATORS, key=agreement)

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
        reader = csv.reader(metered(), delimiter=separator, skipinitialspace=True, strict=True)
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
