"""Artefacts: files that a manifest names by their SHA-256, such as a model file or a report."""

from collections.abc import Callable
from hashlib import sha256

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.manifests import Manifest, Model
from scoretrail.ledger.formats.stored import Entry

ENDINGS = {"report": ".html"}
"""The ending of an artefact's file, by the field that names it. All others are JSON."""
REPLAYING = ("file", "baseline")
"""Those of a model by which a decision is replayed."""
FILE_NAME = r"[0-9a-f]{64}\.(?:json|html|skops)"


def fields_of(manifest: Manifest) -> list[str]:
    return [field for field in manifest.artefact_fields if getattr(manifest, field)]


def ending_of(field: str) -> str:
    return ENDINGS.get(field, ".json")


def file_name(manifest: Manifest, field: str) -> str:
    is_skops = isinstance(manifest, Model) and (field, manifest.file_format) == ("file", 1)
    return f"{getattr(manifest, field)}{'.skops' if is_skops else ending_of(field)}"


def checked(owner: Entry[Manifest], field: str, read: Callable[[str], bytes | None]) -> bytes:
    """The bytes that `owner` names in `field`, if `read` gives exactly those."""
    name = file_name(owner.manifest, field)
    data = read(name)
    expected = getattr(owner.manifest, field)
    observed = None if data is None else sha256(data).hexdigest()
    if data is not None and observed == expected:
        return data
    fault = "is gone" if data is None else "is not the one that was committed"
    raise IntegrityFailure.of(
        "artefact-missing" if data is None else "artefact-altered",
        owner.id,
        f"The {owner.manifest.kind}'s {field} (artefacts/{name}) {fault}.",
        expected,
        observed,
    )
