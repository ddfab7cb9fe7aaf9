"""Output for people. Users' text is printed as text: no markup, and no control characters."""

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

if TYPE_CHECKING:
    from scoretrail.ledger.formats.stored import Anchor


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def short(id: str | None) -> str:
    return (id or "")[:12]


def place(anchor: "Anchor | None") -> str:
    return f"block {anchor.block}, {_cell(anchor.time)}" if anchor else "pending"


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4f}"
        case datetime.datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}Z"
        case _:
            return printable(str(value))


def _console(*, stderr: bool = False, quiet: bool = False) -> Console:
    console = Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # A log or a pipe has no edge to wrap at.
    return console


class Bar:
    """Progress on standard error: a bar on a terminal, and otherwise a line for each stage."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, note="")
        self._stage = ""

    def show(self, stage: str, done: int = 0, total: int | None = None, note: str = "") -> None:
        if stage != self._stage:
            self._stage = stage
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(printable(stage), total=total, note=note)
            if not self._progress.console.is_terminal:
                self._progress.console.print(printable(stage))
        self._progress.update(self._task, completed=done, total=total, note=note)


class Output:
    def __init__(self, *, quiet: bool = False) -> None:
        self._out = _console(quiet=quiet)

    def say(self, text: str = "", style: str | None = None) -> None:
        self._out.print(printable(text), style=style, soft_wrap=True)

    def facts(self, facts: Mapping[str, object]) -> None:
        shown = {name: _cell(value) for name, value in facts.items() if value not in (None, "")}
        width = max(map(len, shown), default=0)
        for name, value in shown.items():
            self.say(f"{name:{width}}  {value}")

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = ""
    ) -> None:
        rows = list(rows)
        if not rows:
            if empty:
                self.say(empty)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, header in enumerate(headers):
            numeric = any(type(row[index]) in (int, float) for row in rows)
            table.add_column(
                printable(header), justify="right" if numeric else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*map(_cell, row))
        self._out.print(table)

    @contextmanager
    def bar(self) -> Iterator[Bar]:
        console = _console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}", markup=False),
        )
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as progress:
            yield Bar(progress)
