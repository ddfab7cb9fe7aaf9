"""Settings, each read from the environment variable SCORETRAIL_ plus its name."""

import getpass
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from scoretrail.ledger.backends import Backends
from scoretrail.ledger.formats.encoding import LOCAL


class Settings(BaseSettings, Backends):
    model_config = SettingsConfigDict(env_prefix="SCORETRAIL_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("scoretrail", appauthor=False))
    """The folder with the keys, the artefacts, and the embedded database and chain."""
    max_json_bytes: PositiveInt = 64 << 20
    """The largest JSON body that the server takes."""
    max_upload_bytes: PositiveInt = 4 << 30
    """The largest file that the server takes."""
    max_requests_per_second: PositiveInt = 2000
    """How many requests one user may send to one process, before it answers 429."""
    max_queue_seconds: PositiveFloat = 30
    """How long a request waits for its turn, before it is answered with 503."""


def local_user() -> str:
    """The name under which this process's login acts on a home."""
    try:
        return LOCAL + getpass.getuser().encode(errors="replace").decode()
    except (KeyError, OSError):  # A container's user may have no name.
        return LOCAL + "unnamed"
