"""The ways in: the command line, the HTTP API, the console and the Python client.

A command or a route parses its input, calls one use case, and renders the result. It imports only
the modules that a package lists in `__all__`, and never touches the database or the chain itself.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scoretrail.api.client.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    """The client needs pandas, which the command line must not wait for."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scoretrail.api.client.client import Client

    return Client
