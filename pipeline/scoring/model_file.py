"""A model as its file, and back. The file's format is in `ledger.formats.model_file`."""

import math
from dataclasses import asdict

import numpy as np

from scoretrail.ledger.formats.model_file import AdditiveSpec, ModelSpec, TreesSpec
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.encoding import Encoding
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.scoring.trees import Trees


def dumps(model: ScoringModel) -> bytes:
    return specify(model).encode()


def loads(data: bytes) -> ScoringModel:
    """Open a model file of any format. The caller checks its hash against the chain first."""
    return model_of(read_model(data))


def model_of(spec: ModelSpec) -> ScoringModel:
    meta = spec.stack.meta
    return ScoringModel(
        {column.name: InputColumn(**dict(column)) for column in spec.columns},
        tuple(Feature(**dict(feature)) for feature in spec.features),
        tuple(
            Member(m.name, m.features, _trees(s) if s.kind == "trees" else _additive(s))
            for m in spec.members
            for s in [m.scorer]
        ),
        Stack(spec.stack.weights, spec.stack.intercept, _trees(meta) if meta else None),
        spec.threshold,
    )


def specify(model: ScoringModel) -> ModelSpec:
    meta = model.stack.meta
    return ModelSpec.model_validate(
        {
            "format": "scoretrail/model/2",
            "columns": list(map(asdict, model.columns.values())),
            "features": list(map(asdict, model.features)),
            "members": [vars(m) | {"scorer": _scorer_fields(m.scorer)} for m in model.members],
            "stack": vars(model.stack) | {"meta": meta and _scorer_fields(meta)},
            "threshold": model.threshold,
        }
    )


def _scorer_fields(scorer: Trees | Additive) -> dict[str, object]:
    if isinstance(scorer, Additive):
        terms = [
            {"shape": term.shape, "missing": term.missing}
            | {"knots": term.knots.tolist(), "effects": term.effects.tolist()}
            for term in scorer.terms
        ]
        return {"kind": "additive", "intercept": scorer.intercept, "terms": terms}
    encoding, inputs = scorer.encoding, []
    for place in range(len(encoding.fill)):
        lookup = encoding.lookups.get(place)
        numbers = {name: float(getattr(encoding, name)[place]) for name in ("fill", "low", "high")}
        given = {name: each if math.isfinite(each) else None for name, each in numbers.items()}
        inputs.append({"lookup": None if lookup is None else lookup.tolist(), **given})
    return {"kind": "trees", "inputs": inputs, "votes": scorer.votes, "trees": scorer.trees}


def _trees(spec: TreesSpec) -> Trees:
    def numbers(name: str, default: float) -> Floats:
        given = (getattr(each, name) for each in spec.inputs)
        return np.array([default if each is None else each for each in given], np.float32)

    lookups: dict[int, Floats] = {
        place: np.array(each.lookup, np.float32)
        for place, each in enumerate(spec.inputs)
        if each.lookup
    }
    bounds = numbers("fill", np.nan), numbers("low", -np.inf), numbers("high", np.inf)
    return Trees(Encoding(lookups, *bounds), spec.trees, spec.votes)


def _additive(spec: AdditiveSpec) -> Additive:
    terms = (Term(t.shape, np.array(t.knots), np.array(t.effects), t.missing) for t in spec.terms)
    return Additive(tuple(terms), spec.intercept)
