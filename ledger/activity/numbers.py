"""Decisions' numbers as runs, such as "1-40,45"."""

import re
from collections.abc import Iterable
from itertools import groupby


def spell(numbers: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def parse(text: str) -> list[range]:
    spans = re.findall("([0-9]{1,18})(?:-([0-9]{1,18}))?", text)
    return [range(int(first), int(last or first) + 1) for first, last in spans]
