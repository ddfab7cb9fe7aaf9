"""A home: an installation's folder of keys and artefacts, and by default its database and chain.

Any number of processes and threads may use one home. The chain is opened, and its libraries are
imported, only when something needs it.
"""

import hmac
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from filelock import FileLock
from pydantic import BaseModel
from sqlalchemy import Connection

from scoretrail.ledger.backends import Backends
from scoretrail.ledger.chain.connection import Chain
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats.blocks import RawBlock, Registry
from scoretrail.ledger.formats.encoding import Pseudonyms
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.artefacts import Artefacts
from scoretrail.ledger.store.database import Database
from scoretrail.ledger.store.engines import Postgres, Sqlite
from scoretrail.ledger.store.keys import Keys

if TYPE_CHECKING:
    from scoretrail.ledger.chain.relay import Relay
    from scoretrail.ledger.formats.notes import Signer
    from scoretrail.ledger.verify.history import History
    from scoretrail.ledger.verify.transparency import LogState

T = TypeVar("T", bound=BaseModel)
KEYS, REGISTRY, CHAIN, STORE = "keys.json", "registry.json", "chain.sqlite", "store.sqlite"
ON_POSTGRES, RESTORING = "store.postgresql", "restoring"
LOG_RESTART = "log-restart"


def is_started(path: Path) -> bool:
    """Whether opening this folder would find a home, and not create one."""
    names = KEYS, STORE, ON_POSTGRES, RESTORING
    return any((path.expanduser() / name).exists() for name in names)


class Home:
    def __init__(self, path: Path, backends: Backends = Backends()) -> None:
        self.path, self.backends = path.expanduser().resolve(), backends
        self.read_blocks: dict[bytes, History] = {}
        """The events of blocks that were read lately, by the block's hash."""
        self._opening = threading.RLock()
        self._chain: Chain | None = None
        self._relay: Relay | None = None
        self._is_recognised = False
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (self.path / RESTORING).exists():
                raise Unavailable(f"A restore into {self.path} has not finished. Run it again.")
            with self.setting_up():
                if not is_started(self.path):
                    Keys.generate().save(self.path / KEYS)
                self.database = self._open_database()
            self.artefacts = Artefacts(self.path / "artefacts")
        except OSError as error:
            raise Unavailable(f"{self.path} cannot be used as a home: {error.strerror}.") from error
        try:
            self.database.finish_scrubbing()
        except Unavailable as outage:
            logging.getLogger("scoretrail").warning("An erasure is unfinished. %s", outage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
        if self._chain:
            self._chain.close()

    def setting_up(self) -> AbstractContextManager[Any]:
        """Held while the keys or the registry are written."""
        return FileLock(self.path / "locks" / "setup")

    @property
    def keys(self) -> Keys:
        """Read each time, since another process may rotate them."""
        return self._read(Keys, KEYS)

    def key_of(self, address: str) -> bytes:
        from scoretrail.ledger.formats.signatures import address_of

        for key in map(bytes.fromhex, self.keys.signing_keys):
            if address_of(key) == address:
                return key
        raise Unavailable(f"{self.path / KEYS} lacks the key of 0x{address}. Restore the newest.")

    def mac(self, text: str) -> str:
        return hmac.digest(self._mac_secret, text.encode(), "sha256").hex()

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        return Pseudonyms(bytes.fromhex(self.keys.uid_secret))

    @cached_property
    def cosigner(self) -> "Signer":
        """Signs as a witness. It is derived, so every backup of the home has it."""
        from scoretrail.ledger.formats.notes import Signer

        return Signer(hmac.digest(self._mac_secret, b"\xff note key", "sha256"))

    @property
    def signer(self) -> "Signer":
        """Signs as a log. Read each time, since another process may restart the log.

        A restart's key is derived too. So a home that is restored from before a restart comes to
        the same key again, and must then name that log's last checkpoint in its turn.
        """
        from scoretrail.ledger.formats.notes import Restart, Signer

        if not (path := self.path / LOG_RESTART).exists():
            return self.cosigner
        if (restart := Restart.named_by(path.read_text(errors="replace").strip())) is None:
            raise Unavailable(f"{path} is damaged. It must hold the name of the log's key.")
        seed = hmac.digest(self._mac_secret, b"\xff note key " + str(restart).encode(), "sha256")
        return Signer(seed, restart)

    @cached_property
    def registry(self) -> Registry:
        with self.setting_up():
            if not (self.path / REGISTRY).exists():
                if self.backends.node_url:
                    raise Unavailable(
                        "The home has no registry: run `scoretrail chain deploy` or `chain attach`."
                    )
                self.keep_registry(self._start_chain())
        return self._read(Registry, REGISTRY)

    def keep_registry(self, registry: Registry) -> None:
        with replacing(self.path / REGISTRY) as file:
            file.write(registry.model_dump_json(indent=1).encode())

    @property
    def chain(self) -> Chain:
        with self._opening:
            self._chain = self._chain or self._open_chain()
        if not (self._is_recognised or self.registry.embedded):
            from scoretrail.ledger.chain.deployment import require_same_chain

            require_same_chain(self._chain, self.registry)
            self._is_recognised = True
        return self._chain

    @property
    def relay(self) -> "Relay":
        from scoretrail.ledger.chain.relay import Relay

        stores = self.database, self.chain, self.registry  # A silent node must not hold the lock.
        with self._opening:
            self._relay = self._relay or Relay(
                *stores, self.key_of, self._committed_by, self.backends
            )
        return self._relay

    @contextmanager
    def writing(
        self, waiting: Callable[[int], None] = lambda _: None, *, records: bool = False
    ) -> Iterator[Connection]:
        """A database transaction whose manifests are on chain by the time the block has ended.

        `waiting` hears how many transactions are still to be sent. It may change `records` and
        schemas only if it says so.
        """
        # With no chain to send to, or one of another moment, nothing is written.
        self.relay.check()
        with (
            self.database.holding_records() if records else nullcontext(),
            self.database.writing() as db,
            outbox.added(db) as own,
        ):
            yield db
        self.relay.flush(own, waiting)

    def blocks(self, first: int, last: int) -> Iterator[RawBlock]:
        return self.chain.blocks(first, last, self.registry.markers)

    def history(
        self, start: "History | None" = None, head: tuple[int, bytes] | None = None
    ) -> "History":
        """The registry's events as the home's own chain gives them, by default from its start.

        A node is asked which blocks hold events. An audit trusts no such answer, and reads all.
        """
        from scoretrail.ledger.verify.history import History

        blocks = partial(self.chain.eventful, markers=self.registry.markers)
        return (start or History(self.registry)).extended(
            blocks, head or self.chain.head(), gaps=not self.registry.embedded
        )

    def log_state(self, db: Connection) -> "LogState":
        """How far the transparency log has come, or its empty state if the chain disowns that."""
        from scoretrail.ledger.store import leaves

        state = leaves.state(db)
        holds = state.head and self.chain.holds(state.head.block, bytes.fromhex(state.head.hash))
        return state if holds else type(state)()

    def _committed_by(self, manifest_id: str) -> bytes | None:
        from scoretrail.ledger.store import leaves

        with self.database.reading() as db:
            start = self.log_state(db).history(self.registry)
            for leaf in leaves.of_manifests(db, [manifest_id]) if start.hashes else ():
                start.hashes = {leaf.block - 1: self.chain.block_hash(leaf.block - 1)}
        event = self.history(start).events.get(manifest_id)
        return bytes.fromhex(event.anchor.transaction) if event else None

    def _open_database(self) -> Database:
        url = self.backends.database_url
        if (self.path / (STORE if url else ON_POSTGRES)).exists():
            uses, do = ("SQLite", "Unset") if url else ("PostgreSQL", "Set")
            raise Unavailable(f"The home's data is in {uses}. {do} SCORETRAIL_DATABASE_URL.")
        if url is None:
            return Database(Sqlite(self._private(STORE)), self)
        database = Database(Postgres(url.get_secret_value()), self)
        self._private(ON_POSTGRES)
        return database

    @cached_property
    def _mac_secret(self) -> bytes:
        return bytes.fromhex(self.keys.voucher_secret)

    def _open_chain(self) -> Chain:
        registry, url = self.registry, self.backends.node_url
        if registry.embedded == (url is not None):
            uses, do = ("embedded", "Unset") if url else ("on a node", "Set")
            raise Unavailable(f"The home's chain is {uses}. {do} SCORETRAIL_NODE_URL.")
        if url is None:
            from scoretrail.ledger.chain.embedded import EmbeddedChain

            return EmbeddedChain(self._existing(CHAIN), registry.chain_id)
        from scoretrail.ledger.chain.node import Node

        return Node(url.get_secret_value(), self.backends.confirmations)

    def _start_chain(self) -> Registry:
        from scoretrail.ledger.chain.deployment import deploy
        from scoretrail.ledger.chain.embedded import EmbeddedChain, chain_id_of
        from scoretrail.ledger.formats.signatures import address_of

        key = bytes.fromhex(self.keys.signing_keys[0])
        chain = EmbeddedChain(self._private(CHAIN), chain_id_of(address_of(key)))
        try:
            chain.machine.begin(address_of(key))
            return deploy(chain, key, embedded=True, wait_seconds=0)
        finally:
            chain.close()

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
