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

MAX_BYTES = 1 << 17
_LOG, _WITNESS = b"\x01", b"\x04"
"""The types of a plain signature, and of a cosignature with its time."""
_NAME, _BASE64 = r"[^\s+]+", "[A-Za-z0-9+/]+={0,2}"
_LINE = re.compile(f"\N{EM DASH} ({_NAME}) ({_BASE64})\n")
_HEAD = re.compile(f"([^\n]+)\n(0|[1-9][0-9]{{0,14}})\n({_BASE64})\n(?:[^\n]+\n)*")


def base64(data: bytes) -> str:
    return b64encode(data).decode()


def unbase64(text: str) -> bytes:
    """Raises ValueError unless the text is the one spelling of its bytes."""
    if base64(data := b64decode(text, validate=True)) != text:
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
        text, _, lines = whole.rpartition("\n\n")
        if len(whole) > MAX_BYTES or re.search("[\0-\t\v-\x1f\ud800-\udfff]", whole):
            raise ValueError("it is too long, or has a control character")
        if not (found := _HEAD.fullmatch(text + "\n")) or len(unbase64(found[3])) != 32:
            raise ValueError("it does not start with an origin, a size and a root hash")
        return cls(text + "\n").with_lines(lines)

    def with_lines(self, lines: str) -> Self:
        """With these signature lines added. Raises ValueError."""
        if not lines or _LINE.sub("", lines) or lines.count("\n") > 100:
            raise ValueError("it does not end with 1 to 100 lines of signatures")
        added = [(name, unbase64(signature)) for name, signature in _LINE.findall(lines)]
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
    """A log's or a witness's. Either of its two spellings serves for both."""

    name: str
    key: bytes
    log_origin: str | None = None
    """Of another program's log, whose checkpoints need not start with its key's name."""

    @property
    def origin(self) -> str:
        return self.log_origin or self.name

    @classmethod
    def parse_log(cls, spelled: str) -> Self:
        """KEY or ORIGIN=KEY. Both may hold that sign, but a key's hash shows where it starts."""
        for sign in re.finditer("=", spelled):
            with suppress(BadInput):
                origin = spelled[: sign.start()].strip()
                return cls.parse(spelled[sign.end() :])._replace(log_origin=origin)
        return cls.parse(spelled)

    @classmethod
    def parse(cls, spelled: str) -> Self:
        with suppress(ValueError):
            if found := re.fullmatch(f"({_NAME})\\+[0-9a-f]{{8}}\\+({_BASE64})", spelled.strip()):
                data = unbase64(found[2])
                key = cls(found[1], data[1:])
                if len(data) == 33 and found[0] in (str(key), key.as_witness):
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
        """Whether it is the log's own checkpoint."""
        found = self._signatures(note, _LOG)
        holds = all(self._verifies(note.text, each) for each in found)
        return note.origin == self.origin and bool(found) and holds

    def own_part(self, note: Note) -> Note:
        """The note without the signatures of others."""
        own = (self.id(_LOG) + each for each in self._signatures(note, _LOG))
        return Note(note.text, tuple((self.name, each) for each in own))

    def cosigned(self, note: Note) -> int | None:
        """The earliest time at which this witness did, in seconds since 1970."""
        times = [
            time
            for each in self._signatures(note, _WITNESS)
            if self._verifies(_cosigned(note, time := int.from_bytes(each[:8])), each[8:])
        ]
        return min((time for time in times if time < 2**36), default=None)

    def id(self, type: bytes) -> bytes:
        return sha256(f"{self.name}\n".encode() + type + self.key).digest()[:4]

    def _spelled(self, type: bytes) -> str:
        return f"{self.name}+{self.id(type).hex()}+{base64(type + self.key)}"

    def _signatures(self, note: Note, type: bytes) -> list[bytes]:
        own = self.name, self.id(type)
        return [
            each[4:] for name, each in dict.fromkeys(note.signatures) if (name, each[:4]) == own
        ]

    def _verifies(self, message: str, signature: bytes) -> bool:
        with suppress(ValueError, CryptoError):
            VerifyKey(self.key).verify(message.encode(), signature)
            return True
        return False


class Restart(NamedTuple):
    """The log that another one replaced, and the size of its last cosigned checkpoint.

    It ends the new key's name, so nobody can trust that key and not be told of it.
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
        return self._with(note, self.public.id(_WITNESS) + time.to_bytes(8) + signature)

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
        if not re.fullmatch("old (0|[1-9][0-9]{0,14})", old) or len(proof) > 63:
            raise ValueError("it does not start with the old size and up to 63 hashes")
        return cls(int(old[4:]), tuple(map(unbase64, proof)), Note.parse(note))

    def __str__(self) -> str:
        return "\n".join([f"old {self.old}", *map(base64, self.proof), "", str(self.note)])
