"""The folder of artefacts, each named by its SHA-256."""

from hashlib import sha256
from pathlib import Path

from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats.artefacts import ENDINGS, checked
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.stored import Entry


class Artefacts:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder

    def put(self, field: str, data: bytes) -> str:
        """Store the artefact that a manifest will name in `field`, and return its hash."""
        digest = sha256(data).hexdigest()
        with replacing(self.folder / f"{digest}{ENDINGS[field]}") as file:
            file.write(data)
        return digest

    def get(self, owner: Entry[Manifest], field: str) -> bytes:
        return checked(owner, field, self.read)

    def read(self, name: str) -> bytes | None:
        """Whatever the file holds, unchecked."""
        path = self.folder / name
        return path.read_bytes() if path.is_file() else None
