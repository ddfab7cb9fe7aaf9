"""Format 2 had no general entries, so it recorded a model's export as one of records."""

from typing import Any

import orjson
from pydantic import model_validator

from scoretrail.ledger.formats.manifests import Export, Hash, Lookup, Model, Run
from scoretrail.ledger.formats.model_exports import AnyModelExport, ModelExport

_MODEL_FIELDS = {"model_id", "format", "sha256"}


class FormerModelExport(AnyModelExport):
    """It names the snapshot that the model was trained on, although no record left with it."""

    kind, contract = Export.kind, Export.contract
    function, event = Export.function, Export.event
    link_fields = ("model_id", "snapshot_id")

    snapshot_id: Hash
    actor: Hash

    @model_validator(mode="before")
    @classmethod
    def _whole(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if not _MODEL_FIELDS.issubset(fields):
            raise ValueError("a model's export needs the model, the format and the file's hash")
        return fields

    @property
    def label(self) -> str:
        return ModelExport.kind

    @classmethod
    def actions(cls) -> dict[str, str]:
        return ModelExport.actions()

    def fault(self, lookup: Lookup) -> str | None:
        run = lookup(lookup(self.model_id, Model).run_id, Run)
        if self.snapshot_id != run.snapshot_id:
            return "The export names another snapshot than its model's."
        return None


def is_model_export(kind: str, body: bytes) -> bool:
    """Raises ValueError if an export's body is not JSON."""
    if kind != Export.kind:
        return False
    fields = orjson.loads(body)
    return isinstance(fields, dict) and not _MODEL_FIELDS.isdisjoint(fields)
