"""The ways in: the command line, the HTTP API and the console.

A command or a route parses its input, calls one use case, and renders the result. It imports only
the modules that a package lists in `__all__`, and never touches the database or the chain itself.
"""

__all__: list[str] = []
