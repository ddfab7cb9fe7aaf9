"""An installation's secrets, generated on first use."""

import secrets
from pathlib import Path
from typing import Self

from pydantic import Field

from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.store.files import replacing


class Keys(Frozen):
    model_config = Frozen.model_config | {"hide_input_in_errors": True}

    signing_keys: tuple[Hash, ...] = Field(repr=False, min_length=1)
    """One; during a rotation, also the next."""
    uid_secret: Hash = Field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(signing_keys=(secrets.token_hex(32),), uid_secret=secrets.token_hex(32))

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=1).encode())
