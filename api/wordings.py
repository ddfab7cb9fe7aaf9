"""How the HTTP API and the Python client word the options and operations in a message.

A server answers in the wording that the caller names in the header `Scoretrail-Wording`. So the
command line and the client each get their own words from a remote home too.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from scoretrail.ledger.errors import ScoretrailError
from scoretrail.ledger.messages import COMMAND_LINE, Command, Option, Wording

HEADER = "Scoretrail-Wording"
ROUTES = {
    "checkpoint": "GET /v1/checkpoint",
    "decisions show": "GET /v1/decisions/{id}",
    "lineage": "GET /v1/lineage/{id}",
    "portfolios revise": "PUT /v1/portfolios/{portfolio}/schema",
    "record": "GET /v1/records/{id}",
    "reproduce": "POST /v1/models/{id}/reproductions",
}
"""By command. An operation that has no route is named by its command."""


class _Http(Wording):
    def option(self, option: Option) -> str:
        if option.value is None:
            return f"`{option.field}`"
        return f"`{option.field}: {json.dumps(option.value, ensure_ascii=False)}`"

    def command(self, command: Command) -> str:
        if command.name not in ROUTES:
            return super().command(command)
        route, fields = ROUTES[command.name], ", ".join(map(self.option, command.options))
        return f"`{route}` with {fields}" if fields else f"`{route}`"


class _Python(Wording):
    def option(self, option: Option) -> str:
        if option.value is None:
            return f"`{option.field}`"
        return f"`{option.field}={option.value!r}`"


HTTP, PYTHON = _Http(), _Python()
BY_NAME = {"http": HTTP, "python": PYTHON, "command-line": COMMAND_LINE}


@contextmanager
def errors_in(wording: Wording) -> Iterator[None]:
    """Put the message of an error that leaves the block into this wording."""
    try:
        yield
    except ScoretrailError as error:
        error.args = (wording.text(error),)
        raise
