"""An installation's secrets, generated on first use."""

import secrets
from pathlib import Path
from typing import Self

from pydantic import Field

from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.frozen import Frozen


class Keys(Frozen):
    model_config = Frozen.model_config | {"hide_input_in_errors": True}

    signing_keys: tuple[Hash, ...] = Field(repr=False, min_length=1)
    """Oldest first. The chain says which one signs now."""
    uid_secret: Hash = Field(repr=False)
    voucher_secret: Hash = Field(repr=False)
    """Unlike the UID secret, it is never shared with another installation."""

    @classmethod
    def generate(cls) -> Self:
        key, uid_secret, voucher_secret = (secrets.token_hex(32) for _ in range(3))
        return cls(signing_keys=(key,), uid_secret=uid_secret, voucher_secret=voucher_secret)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=1).encode())
