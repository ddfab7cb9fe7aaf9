"""Keeps matplotlib quiet about its list of fonts while TPOT imports it.

TPOT cannot be imported without matplotlib, although training draws nothing. If the user's home
folder cannot hold the list, matplotlib takes a temporary folder, and warns on standard error.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_matplotlib() -> Iterator[None]:
    """Python prints a warning only if no handler takes it. A program's own log still gets it."""
    logger, handler = logging.getLogger("matplotlib"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
