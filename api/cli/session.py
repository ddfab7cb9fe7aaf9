"""What every command shares: its home or server, its files, and its way of answering.

`--help` and the small verifier load this module too, so it imports the rest only when it is used.
"""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ParamSpec, TextIO, TypeVar

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.api.operations.call import Call
    from scoretrail.api.operations.operation import Operation
    from scoretrail.api.remote import Remote
    from scoretrail.api.settings import Settings
    from scoretrail.ledger.home import Home

P = ParamSpec("P")
R = TypeVar("R")
EXIT_CODES = {"verified": 0, "failed": 1, "incomplete": 3}
_STARTING = {"import", "serve", "users add", "witness key", "witness serve"}
_STARTING_ON_A_NODE = {"chain status", "chain deploy"}
"""Only these commands create a home. To any other, a missing one is a mistyped path."""


class VerdictExit(Exception):
    """Ends a command that has printed its verdict, with the exit code as its argument."""


class Session(ExitStack):
    def __init__(
        self,
        home: Path | None,
        as_json: bool,
        command: str = "",
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        super().__init__()
        self.given_home, self.as_json, self.command = home, as_json, command
        self._url, self._token = url, token
        self._read: list[Path] = []

    @cached_property
    def settings(self) -> "Settings":
        from scoretrail.api.settings import Settings

        return Settings(home=self.given_home) if self.given_home else Settings()

    @property
    def is_started(self) -> bool:
        from scoretrail.ledger.home import is_started

        return is_started(self.settings.home)

    @cached_property
    def home(self) -> "Home":
        from scoretrail.ledger.home import Home

        starting = _STARTING | _STARTING_ON_A_NODE if self.settings.node_url else _STARTING
        if not (self.command in starting or self.is_started):
            raise self._no_ledger()
        return self.enter_context(Home(self.settings.home, self.settings))

    @property
    def ledger(self) -> "Home":
        """The home, for a command that would mislead or do harm if it started a new one."""
        self.require_ledger()
        return self.home

    def require_ledger(self) -> None:
        from scoretrail.ledger.home import REGISTRY

        if not (self.settings.home.expanduser() / REGISTRY).exists():
            raise self._no_ledger()

    @cached_property
    def server(self) -> "Remote | None":
        """The one that --url names."""
        if self._url is None:
            return None
        from scoretrail.api.remote import Remote

        return self.enter_context(Remote(self._url, self._token))

    @cached_property
    def call(self) -> "Call":
        from scoretrail.api.operations.call import Call

        return Call.by_owner(self.home, self.user)

    def run(self, operation: "Operation[P, R]", *arguments: P.args, **named: P.kwargs) -> R:
        """On the server if there is one, and otherwise on the home."""
        if self.server:
            return self.server.run(operation, *arguments, **named)
        return operation(self.call, *arguments, **named)

    def _no_ledger(self) -> Exception:
        from scoretrail.ledger.errors import Unavailable

        return Unavailable(
            f"There is no ledger in {self.settings.home}. Is that the home? "
            "`scoretrail import` starts a new one."
        )

    @cached_property
    def output(self) -> "Output":
        from scoretrail.api.cli.output import Output

        return Output(quiet=self.as_json)

    @cached_property
    def user(self) -> str:
        from scoretrail.api.settings import local_user

        return local_user()

    def answer(
        self, result: R, show: Callable[["Output", R], None], out: Path | None = None
    ) -> None:
        """Print a result for a person or for a program, and exit by its verdict if it has one.

        With `out`, it is also saved there.
        """
        if out:
            self.write(out, json.dumps(plain(result), indent=1) + "\n")
        if self.as_json:
            print(json.dumps(plain(result)), flush=True)
        else:
            show(self.output, result)
        if code := EXIT_CODES[getattr(result, "verdict", "verified")]:
            raise VerdictExit(code)

    def say(self, result: object, words: str) -> None:
        """An answer that a person gets as one passage."""
        self.answer(result, lambda output, _: output.say(words))

    def warn_of_approval(self, name: str) -> None:
        """Say on standard error if the portfolio's model has stopped deciding, or soon will."""
        from scoretrail.api.cli.output import printable
        from scoretrail.ledger.decisions.live_models import warnings

        if self.server:
            from scoretrail.api.operations.approving import LiveRequest, live_model

            found: Sequence[str] = self.run(live_model, name, LiveRequest()).warnings
        else:
            found = warnings(self.home, name)
        for warning in found:
            print(f"Warning: {printable(warning)}", file=sys.stderr)

    def open(self, path: Path) -> BinaryIO:
        from scoretrail.ledger.errors import BadInput

        try:
            file = self.enter_context(path.open("rb"))
        except OSError as error:
            raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
        if not file.seekable():
            raise BadInput(f"{path} is a pipe, but is read more than once. Save it as a file.")
        self._read.append(path)
        return file

    def read(self, path: Path, limit: int) -> bytes:
        from scoretrail.ledger.errors import TooLarge

        file = self.open(path)
        if path.stat().st_size > limit:
            raise TooLarge(f"{path} is past the limit of {limit:,} bytes.")
        return file.read(path.stat().st_size)

    def read_text(self, path: Path) -> str:
        """A small file that a person edits."""
        return self.read(path, 16 << 20).decode("utf-8-sig", errors="replace")

    def parse(self, path: Path, limit: int, reader: Callable[[bytes], R]) -> R:
        """For one of several files, so that a refusal says which."""
        from scoretrail.ledger.errors import BadInput

        data = self.read(path, limit)
        try:
            return reader(data)
        except BadInput as refusal:
            raise refusal.within(path) from None

    def require_writable(self, path: Path, maker: str | None = None) -> None:
        """`maker` is the command whose kind of file it will be, if that is not this one."""
        from scoretrail.ledger.errors import BadInput
        from scoretrail.ledger.files import require_replaceable

        if path.exists() and any(path.samefile(read) for read in self._read):
            raise BadInput(f"{path} is also the input. Write to another file.")
        is_own = False
        if self.command == "export" and path.exists():
            note, stamp = self._output_note(path)
            is_own = note.exists() and note.read_bytes() == stamp
        require_replaceable(path, maker or self.command, is_own=is_own)

    def _output_note(self, path: Path) -> tuple[Path, bytes]:
        """Where an export is noted, and what is noted of this file.

        An export looks just like the lender's own tape, so no pattern can tell it. The note lies
        beside it, and so outlives the loss of the home.
        """
        path, state = path.resolve(), path.stat()
        name = sha256(os.fsencode(path.name)).hexdigest()[:16]
        stamp = f"{state.st_size} {state.st_mtime_ns}"
        return path.with_name(f".scoretrail-export-{name}"), stamp.encode()

    @contextmanager
    def create(self, path: Path, maker: str | None = None) -> Iterator[BinaryIO]:
        """A file that replaces `path` only if the block completes."""
        from scoretrail.ledger.errors import BadInput
        from scoretrail.ledger.files import replacing

        self.require_writable(path, maker)
        with ExitStack() as stack:
            try:
                file = stack.enter_context(replacing(path.resolve()))
            except OSError as error:
                raise BadInput(f"{path} cannot be written: {error.strerror}.") from error
            yield file
        if self.command == "export":
            note, stamp = self._output_note(path)
            with replacing(note) as file:
                file.write(stamp)

    def write(self, path: Path, text: str) -> None:
        with self.create(path) as file:
            file.write(text.encode())

    @contextmanager
    def create_text(self, path: Path) -> Iterator[TextIO]:
        with self.create(path) as file:
            text = io.TextIOWrapper(file, encoding="utf-8", newline="")
            try:
                yield text
            finally:
                text.detach()


def plain(result: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(result)
