"""Decisions' numbers as runs, such as "1-40,45"."""

import re
from collections.abc import Iterable


def spell(numbers: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def parse(text: str) -> list[range]:
    spans = re.findall("([0-9]{1,18})(?:-([0-9]{1,18}))?", text)
    return [range(int(first), int(last or first) + 1) for first, last in spans]
