"""The embedded chain's file: py-evm's keys and values in one SQLite table.

Blocks are read straight from it, so that an audit neither waits for py-evm nor relies on it.
"""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import rlp
from eth_hash.auto import keccak

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.store.writer_lock import WAIT_SECONDS, WriterLock

HEAD = b"v1:canonical_head_hash"
_EMPTY_TRIE = keccak(b"\x80")


class Storage:
    def __init__(self, path: Path) -> None:
        self._lock, self._writer = threading.RLock(), WriterLock(path)
        with _available():
            self._connection = sqlite3.connect(
                path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-131072;"
                "PRAGMA wal_autocheckpoint=16000;"
                "CREATE TABLE IF NOT EXISTS kv (key BLOB PRIMARY KEY, value BLOB NOT NULL);"
            )
        self.execute = self._connection.execute

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        with self._lock, self._writer if write else nullcontext(), _available(), self._connection:
            self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def get(self, key: bytes) -> bytes:
        row = self.execute("SELECT CAST(value AS BLOB) FROM kv WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise KeyError(key)
        return bytes(row[0])

    def put(self, values: Mapping[bytes, bytes]) -> None:
        rows = sorted(values.items())  # In the order of the index, each page is visited once.
        self._connection.executemany("INSERT OR REPLACE INTO kv VALUES (?, ?)", rows)

    def head(self) -> tuple[int, bytes]:
        with self._reading("head"):
            digest = self.get(HEAD)
            return read_header(self.get(digest)).number, digest

    def block_hash(self, number: int) -> bytes:
        with self._reading(f"block {number}"):
            return self._hash_of(number)

    def raw_block(self, number: int) -> RawBlock:
        with self._reading(f"block {number}"):
            header = self.get(self._hash_of(number))
            return RawBlock(header, *map(self._items, rlp.decode(header)[4:6]))

    def block_of(self, transaction_hash: bytes) -> int | None:
        with self._reading("index of transactions"):
            try:
                place = self.get(f"transaction-hash-to-block:{bytes(transaction_hash)!r}".encode())
            except KeyError:
                return None
            return int.from_bytes(rlp.decode(place)[0])

    def _hash_of(self, number: int) -> bytes:
        return bytes(rlp.decode(self.get(b"block-number-to-hash:%d" % number)))

    def _items(self, root: bytes) -> tuple[bytes, ...]:
        """Each block has one transaction, so each of its two tries is one leaf."""
        return () if root == _EMPTY_TRIE else (rlp.decode(self.get(root))[1],)

    @contextmanager
    def _reading(self, subject: str) -> Iterator[None]:
        try:
            with self.transaction():
                yield
        except (LookupError, TypeError, rlp.RLPException) as error:
            message = "This part of the chain is missing or cannot be decoded."
            raise IntegrityFailure.of("chain-broken", subject, message) from error


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Unavailable(f"The chain's storage cannot be used: {error}.") from error
