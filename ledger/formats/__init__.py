"""Encodings, IDs, trees, manifests and the model file, as docs/formats.md specifies them.

Nothing here does I/O. A change to any of these bytes needs a new version, and the old one must
still be read. No format names a module or a class.
"""

__all__ = [
    "approvals",
    "artefacts",
    "blocks",
    "bundle",
    "checkpoint",
    "column",
    "criteria",
    "decision_periods",
    "decisions",
    "documents",
    "encoding",
    "ethereum",
    "exact_json",
    "ids",
    "manifests",
    "maturity",
    "model_exports",
    "moments",
    "notes",
    "policies",
    "policy_terms",
    "population",
    "receipt",
    "schema",
    "signatures",
    "stored",
    "transparency",
    "values",
]
