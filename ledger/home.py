"""A home: one folder with an installation's database, chain, artefacts and keys.

Any number of processes and threads may use one home. The chain is opened, and its libraries are
imported, only when something needs it.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from filelock import FileLock
from pydantic import BaseModel
from sqlalchemy import Connection

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.encoding import Pseudonyms
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.artefacts import Artefacts
from scoretrail.ledger.store.database import Database
from scoretrail.ledger.store.files import replacing
from scoretrail.ledger.store.keys import Keys

if TYPE_CHECKING:
    from scoretrail.ledger.chain.embedded import EmbeddedChain
    from scoretrail.ledger.chain.relay import Relay

T = TypeVar("T", bound=BaseModel)


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._opening = threading.RLock()
        self._chain: EmbeddedChain | None = None
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path / "locks" / "setup"):
                if not any((self.path / name).exists() for name in ("keys.json", "store.sqlite")):
                    Keys.generate(self.path / "keys.json")
                self.database = Database(self._private("store.sqlite"))
            self.artefacts = Artefacts(self.path / "artefacts")
        except OSError as error:
            raise Unavailable(f"{self.path} cannot be used as a home: {error.strerror}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
        if self._chain:
            self._chain.close()

    @cached_property
    def keys(self) -> Keys:
        return self._read(Keys, "keys.json")

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        return Pseudonyms(bytes.fromhex(self.keys.uid_secret))

    @cached_property
    def registry(self) -> Registry:
        with FileLock(self.path / "locks" / "setup"):
            if not (self.path / "registry.json").exists():
                self._deploy()
        return self._read(Registry, "registry.json")

    @property
    def chain(self) -> "EmbeddedChain":
        from scoretrail.ledger.chain.embedded import EmbeddedChain

        with self._opening:
            if self._chain is None:
                chain_id = self.registry.chain_id
                self._chain = EmbeddedChain(self._existing("chain.sqlite"), chain_id)
            return self._chain

    @cached_property
    def relay(self) -> "Relay":
        from scoretrail.ledger.chain.relay import Relay
        from scoretrail.ledger.chain.signer import Signer

        signer = Signer(self.chain, bytes.fromhex(self.keys.signing_key))
        return Relay(self.database, self.chain, self.registry, signer)

    @contextmanager
    def writing(self, waiting: Callable[[int], None] = lambda _: None) -> Iterator[Connection]:
        """A database transaction whose manifests are on chain by the time the block has ended.

        `waiting` hears how many transactions are still to be sent.
        """
        relay = self.relay  # With no chain to send to, nothing is written.
        with self.database.writing() as db:
            earlier = outbox.pending_ids(db)
            yield db
            own = outbox.pending_ids(db) - earlier
        relay.flush(own, waiting)

    def _deploy(self) -> None:
        from scoretrail.ledger.chain.embedded import EmbeddedChain
        from scoretrail.ledger.chain.signer import Signer

        chain = EmbeddedChain(self._private("chain.sqlite"), 2**40 + secrets.randbits(40))
        try:
            registry = Signer(chain, bytes.fromhex(self.keys.signing_key)).deploy()
        finally:
            chain.close()
        with replacing(self.path / "registry.json") as file:
            file.write(registry.model_dump_json(indent=1).encode())

    def _private(self, name: str) -> Path:
        path = self.path / name
        if not path.exists():
            path.touch(mode=0o600)
        return path

    def _existing(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or not path.stat().st_size:
            raise Unavailable(f"{path} is missing or empty. Restore it from a backup.")
        return path

    def _read(self, cls: type[T], name: str) -> T:
        try:
            return cls.model_validate_json(self._existing(name).read_bytes())
        except (OSError, ValueError) as error:
            raise Unavailable(f"{self.path / name} cannot be read: {error}") from error
