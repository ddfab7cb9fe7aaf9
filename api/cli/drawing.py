"""What is drawn with rich: tables and progress bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # A log or a pipe has no edge to wrap at.
    return console


class Bar:
    """Progress on standard error: a bar on a terminal, and otherwise a line for each stage."""

    def __init__(self, progress: Progress, printable: Callable[[str], str]) -> None:
        self._progress, self._printable = progress, printable
        self._task = progress.add_task("", total=None, note="")
        self._stage = ""

    def show(
        self, stage: str, done: int = 0, total: int | None = None, note: str = "", left: str = ""
    ) -> None:
        """`left` says how long the whole work will still take."""
        note = ", ".join(filter(None, (note, left)))
        if stage != self._stage:
            self._stage = stage
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(self._printable(stage), total=total, note=note)
            if not self._progress.console.is_terminal:
                self._progress.console.print(
                    self._printable(f"{stage} ({left})" if left else stage)
                )
        self._progress.update(self._task, completed=done, total=total, note=note)


def print_table(
    headers: Sequence[str], numeric: Sequence[bool], rows: Iterable[Sequence[str]]
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header, is_number in zip(headers, numeric, strict=True):
        table.add_column(header, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(table)


@contextmanager
def progress_bar(printable: Callable[[str], str]) -> Iterator[Bar]:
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
        yield Bar(progress, printable)
