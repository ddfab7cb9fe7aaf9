"""C2SP's signed notes, checkpoints and cosignatures, with Ed25519 keys.

See c2sp.org/signed-note, c2sp.org/tlog-checkpoint and c2sp.org/tlog-cosignature.
"""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Self

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.merkle import HASH_BYTES

MAX_BYTES = 1 << 17
_LOG, _WITNESS = b"\x01", b"\x04"
"""The two types of key: a log's signs a note, and a witness's cosigns it with a time."""
_KEY_BYTES = 32
_KEY_ID_BYTES = 4
"""Every signature starts with the ID of its key. In a cosignature, the time follows."""
_TIME_BYTES = 8
_END_OF_TIME = 2**36
"""In seconds since 1970, about the year 4100. A far later time could not be shown as a date."""
_MAX_SIGNATURES = 100
_MAX_PROOF_HASHES = 63

_NAME = r"[^\s+]+"
_BASE64 = "[A-Za-z0-9+/]+={0,2}"
_SIZE = "(?:0|[1-9][0-9]{0,14})"
_SIGNATURE_LINE = re.compile(f"\N{EM DASH} ({_NAME}) ({_BASE64})\n")
_TEXT = re.compile(f"[^\n]+\n{_SIZE}\n(?P<root>{_BASE64})\n(?:[^\n]+\n)*")
"""The origin, the size and the root, each on a line, and then any lines of extensions."""
_KEY = re.compile(f"(?P<name>{_NAME})\\+[0-9a-f]{{8}}\\+(?P<type_and_key>{_BASE64})")
_FORBIDDEN = re.compile("[\0-\t\v-\x1f\ud800-\udfff]")
"""Every control character but the line feed, and halves of surrogate pairs."""


def base64(data: bytes) -> str:
    return b64encode(data).decode()


def unbase64(text: str) -> bytes:
    """Raises ValueError unless the text is the one spelling of its bytes."""
    data = b64decode(text, validate=True)
    if base64(data) != text:
        raise ValueError("a base64 value is not in its canonical form")
    return data


class TreeHead(NamedTuple):
    size: int
    root: bytes


class Note(NamedTuple):
    """A log's checkpoint. Nothing in it counts before a known key is found to have signed it."""

    text: str
    signatures: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def of(cls, origin: str, head: TreeHead) -> Self:
        return cls(f"{origin}\n{head.size}\n{base64(head.root)}\n")

    @classmethod
    def parse(cls, whole: str) -> Self:
        """Raises ValueError."""
        if len(whole) > MAX_BYTES or _FORBIDDEN.search(whole):
            raise ValueError("it is too long, or has a control character")
        text, _, lines = whole.rpartition("\n\n")
        found = _TEXT.fullmatch(text + "\n")
        if not found or len(unbase64(found["root"])) != HASH_BYTES:
            raise ValueError("it does not start with an origin, a size and a root hash")
        return cls(text + "\n").with_lines(lines)

    def with_lines(self, lines: str) -> Self:
        """With these signature lines added. Raises ValueError."""
        other_text = _SIGNATURE_LINE.sub("", lines)
        if not lines or other_text or lines.count("\n") > _MAX_SIGNATURES:
            raise ValueError(f"it does not end with 1 to {_MAX_SIGNATURES} lines of signatures")
        added = [(name, unbase64(signature)) for name, signature in _SIGNATURE_LINE.findall(lines)]
        return self._replace(signatures=(*self.signatures, *added))

    @property
    def origin(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def head(self) -> TreeHead:
        _, size, root, _ = self.text.split("\n", 3)
        return TreeHead(int(size), unbase64(root))

    @property
    def lines(self) -> str:
        return "".join(f"\N{EM DASH} {name} {base64(each)}\n" for name, each in self.signatures)

    def __str__(self) -> str:
        return f"{self.text}\n{self.lines}"


class PublicKey(NamedTuple):
    """The key of a log or a witness. It is read from its spelling as either type of key."""

    name: str
    key: bytes
    log_origin: str | None = None
    """Only for another program's log, whose checkpoints need not start with its key's name."""

    @property
    def origin(self) -> str:
        return self.log_origin or self.name

    @classmethod
    def parse_log(cls, spelled: str) -> Self:
        """Read KEY or ORIGIN=KEY.

        An origin and a key may both hold an equals sign, so each is tried. Only the true start of
        the key gives the ID that the key holds.
        """
        for sign in re.finditer("=", spelled):
            with suppress(BadInput):
                origin = spelled[: sign.start()].strip()
                return cls.parse(spelled[sign.end() :])._replace(log_origin=origin)
        return cls.parse(spelled)

    @classmethod
    def parse(cls, spelled: str) -> Self:
        if found := _KEY.fullmatch(spelled.strip()):
            with suppress(ValueError):
                key = cls(found["name"], unbase64(found["type_and_key"])[1:])
                # Spelling the key again checks its ID and its type.
                if len(key.key) == _KEY_BYTES and found[0] in (str(key), key.as_witness):
                    return key
        raise BadInput(
            f"{spelled[:120]!r} is not a whole Ed25519 verifier key. One looks like "
            "NAME+1a2b3c4d+BASE64, and `scoretrail witness key` prints a home's."
        )

    def __str__(self) -> str:
        return self._spelled(_LOG)

    @property
    def as_witness(self) -> str:
        """As other programs expect a witness's key."""
        return self._spelled(_WITNESS)

    def signed(self, note: Note) -> bool:
        """Whether it is this log's checkpoint. Every signature in this key's name must hold."""
        signatures = self._signatures(note, _LOG)
        if note.origin != self.origin or not signatures:
            return False
        return all(self._verifies(note.text, signature) for signature in signatures)

    def own_part(self, note: Note) -> Note:
        """The note without the signatures of others."""
        own = (self.id(_LOG) + each for each in self._signatures(note, _LOG))
        return Note(note.text, tuple((self.name, each) for each in own))

    def cosigned(self, note: Note) -> int | None:
        """The earliest time at which this witness cosigned the note, in seconds since 1970."""
        times = []
        for cosignature in self._signatures(note, _WITNESS):
            time, signature = int.from_bytes(cosignature[:_TIME_BYTES]), cosignature[_TIME_BYTES:]
            if time < _END_OF_TIME and self._verifies(_cosigned(note, time), signature):
                times.append(time)
        return min(times, default=None)

    def id(self, type: bytes) -> bytes:
        return sha256(f"{self.name}\n".encode() + type + self.key).digest()[:_KEY_ID_BYTES]

    def _spelled(self, type: bytes) -> str:
        return f"{self.name}+{self.id(type).hex()}+{base64(type + self.key)}"

    def _signatures(self, note: Note, type: bytes) -> list[bytes]:
        """Those that claim to be by this key, each once and without the key's ID."""
        id = self.id(type)
        return [
            signature.removeprefix(id)
            for name, signature in dict.fromkeys(note.signatures)
            if name == self.name and signature.startswith(id)
        ]

    def _verifies(self, message: str, signature: bytes) -> bool:
        with suppress(ValueError, CryptoError):
            VerifyKey(self.key).verify(message.encode(), signature)
            return True
        return False


class Restart(NamedTuple):
    """The log that another one replaced, and the size of its last cosigned checkpoint.

    The new key's name ends with both, so whoever trusts that key is told of the restart.
    """

    log: str
    """The digits that follow `scoretrail/` in its name."""
    size: int

    @classmethod
    def after(cls, key: PublicKey, size: int) -> Self:
        return cls(_digits(key.key), size)

    @classmethod
    def named_by(cls, name: str) -> Self | None:
        found = re.fullmatch("(?:.*/)?after/([0-9a-f]{20})/([0-9]{1,15})", name)
        return cls(found[1], int(found[2])) if found else None

    def __str__(self) -> str:
        return f"after/{self.log}/{self.size}"


def _digits(key: bytes) -> str:
    return sha256(key).hexdigest()[:20]


class Signer:
    """A key that is named after itself, so that a home has its name before it has a registry."""

    def __init__(self, seed: bytes, restart: Restart | None = None) -> None:
        self._key = SigningKey(seed)
        public = bytes(self._key.verify_key)
        name = f"scoretrail/{_digits(public)}"
        self.public = PublicKey(f"{name}/{restart}" if restart else name, public)

    def checkpoint(self, head: TreeHead) -> Note:
        note = Note.of(self.public.name, head)
        return self._with(note, self.public.id(_LOG) + self._sign(note.text))

    def cosign(self, note: Note, time: int) -> Note:
        """The same text, with the cosignature alone."""
        signature = self._sign(_cosigned(note, time))
        return self._with(note, self.public.id(_WITNESS) + time.to_bytes(_TIME_BYTES) + signature)

    def _sign(self, message: str) -> bytes:
        return self._key.sign(message.encode()).signature

    def _with(self, note: Note, signature: bytes) -> Note:
        return Note(note.text, ((self.public.name, signature),))


def _cosigned(note: Note, time: int) -> str:
    return f"cosignature/v1\ntime {time}\n{note.text}"


class AddCheckpoint(NamedTuple):
    """What a log sends to a witness: c2sp.org/tlog-witness."""

    old: int
    proof: tuple[bytes, ...]
    note: Note

    @classmethod
    def parse(cls, body: str) -> Self:
        """Raises ValueError."""
        lines, _, note = body.partition("\n\n")
        old, *proof = lines.split("\n")
        if not re.fullmatch(f"old {_SIZE}", old) or len(proof) > _MAX_PROOF_HASHES:
            raise ValueError(
                f"it does not start with the old size and up to {_MAX_PROOF_HASHES} hashes"
            )
        return cls(int(old.removeprefix("old ")), tuple(map(unbase64, proof)), Note.parse(note))

    def __str__(self) -> str:
        return "\n".join([f"old {self.old}", *map(base64, self.proof), "", str(self.note)])
