"""Small models with their committed files, to decide with and to replay."""

import datetime
import json
import random
import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from types import SimpleNamespace

import numpy as np

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.deciding.shortfalls import Pair, measure_shortfalls
from scoretrail.ledger.formats.decisions import Applicant
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.policy_provenance import PolicyProvenance
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.ledger.verify.replay import ReferenceScorer, Replayer
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.deciding.policy_scorer import FastScorer, PolicyScorer
from scoretrail.pipeline.services.loans.table import frame_of
from scoretrail.pipeline.services.prediction import Predictor
from support.tools import ROOT

ODD = {
    "number": ["-9", "0", "-1", "4", "9", "99", "111", "120000", "99999999", "1" + "0" * 40],
    "date": ["1900-01-01", "2019-12-31T10:00:00", "2040-01-01"],
    "text": ["boat", "RENT", " 1  Year", " "],
}


class Approved:
    """A model's files as the chain would name them, and both scorers of them."""

    def __init__(self, file, baseline, types, metrics=None, rows=1200):
        files = {"file": file, "baseline": baseline}
        hashes = {field: sha256(data).hexdigest() for field, data in files.items()}
        self.read = lambda name: {hashes[f]: files[f] for f in files}.get(name[:64])
        features = ()
        with suppress(ValueError):
            features = tuple(column.name for column in read_model(file).columns)
        manifest = Model.model_construct(
            portfolio_id="", metrics=metrics, features=features, **hashes
        )
        schema = Schema(columns=[Column(name=name, type=type) for name, type in types.items()])
        snapshot = SimpleNamespace(rows=rows, rule=SimpleNamespace(horizon=None, where=()))
        self.provenance = Provenance(
            Entry(1, "model", manifest, None), SimpleNamespace(settings={}), schema, snapshot, {}
        )

    def _named(self, policy):
        own = self.provenance
        return PolicyProvenance(policy, own, {"model": own}, own.schema, {})

    def decide(self, policy, rows):
        predictor = Predictor.of(self.provenance, self.read)
        scorer = PolicyScorer("review", self._named(policy), {"model": predictor})
        return scorer.decide([*map(Applicant, rows)], [None] * len(rows))

    def departures(self, policy, made):
        replayer = Replayer(self._named(policy), self.read)
        return [replayer.departures(each, each.sealed) for each in made]


def approved(file, types, rows, evaluation, newest=None):
    """With the baseline of these training rows."""
    model = model_file.loads(file)
    readings = model.read(frame_of([Column(name=n, type=t) for n, t in types.items()], rows))
    baseline = Baseline.of(model, readings, newest)
    metrics = evaluation.metrics.model_dump(mode="json")
    files = Approved(file, baseline.model_dump_json().encode(), types, metrics, len(rows))
    return files, model, baseline.origin, readings


def shortfalls(model, names, applicants, profile):
    """By the fast scorer, with a row for each applicant and a column for each of `names`."""
    ends = (zip(*(each[n] for n in model.inputs), strict=True) for each in (applicants, profile))
    pairs = list(map(Pair, *ends))
    found = measure_shortfalls(model_file.specify(model), FastScorer(model, None), pairs)
    return np.array([[each[name] for name in names] for each in found])


def reference_shortfalls(model, applicant, profile):
    spec = model_file.specify(model)
    schema = Schema(columns=[Column(name=name, type="number") for name in applicant])
    pair = Pair(tuple(applicant.values()), tuple(profile.values()))
    return measure_shortfalls(spec, ReferenceScorer(spec, schema), [pair])[0]


def varied(rows, types):
    """A few, or most, of each applicant's values are blank or odd."""
    rng = random.Random(0)
    for row in rows:
        names = rng.sample(sorted(types), rng.choice([0, 1, 1, 2, len(types) - 1]))
        odd = {name: rng.choice([None, rng.choice(ODD[types[name]])]) for name in names}
        yield {name: value for name, value in (row | odd).items() if value}


@cache
def specified():
    """The specification's model, which has every kind of column, and loans for it."""
    text = (ROOT / "docs" / "formats.md").read_text("utf-8")
    file = re.findall(r'```json\n(\{\s*"format": "scoretrail/model/2".*?)```', text, re.DOTALL)[0]
    types = dict.fromkeys(("income", "debt"), "number") | dict.fromkeys(("housing", "job"), "text")
    rng, start = random.Random(1), datetime.date(2020, 1, 1)
    rows = [
        {
            "income": rng.choice([str(rng.randrange(1000, 90_000))] * 9 + ["-9"]),
            "debt": str(rng.randrange(200, 40_000)) if number > 100 else None,
            "housing": rng.choice(["own", "rent", "rent", None]),
            "job": rng.choice(["< 1 year", "1 year", "2+ years", *[None] * 4]),
            "opened": str(start - datetime.timedelta(rng.randrange(900))),
            "issued": str(start + datetime.timedelta(number // 10)),
        }
        for number in reversed(range(600))
    ]
    rows = [{name: value for name, value in row.items() if value} for row in rows]
    return file.encode(), types | dict.fromkeys(("opened", "issued"), "date"), rows


def linear(evaluation, **most):
    """As a column goes from 0 to 5, the log-odds rise by 5, or by its entry in `most`."""
    names, line = "abcde", {"shape": "line", "knots": [0, 5], "missing": 0}
    terms = [line | {"effects": [0, most.get(name, 5)]} for name in names]
    scorer = {"kind": "additive", "intercept": -3, "terms": terms}
    document = {
        "format": "scoretrail/model/2",
        "columns": [{"name": n, "kind": "number", "levels": [], "special": []} for n in names],
        "features": [{"name": n, "kind": "value", "of": [n], "against": []} for n in names],
        "members": [{"name": "Terms", "features": list(names), "scorer": scorer}],
        "stack": {"weights": [1], "intercept": 0, "meta": None},
        "threshold": 0.5,
    }
    rows = [dict.fromkeys(names, str(number % 6)) for number in range(60)]
    types = dict.fromkeys(names, "number")
    return approved(json.dumps(document).encode(), types, rows, evaluation)[0]


def policy_of(version=2, **rules):
    profile = dict.fromkeys("abcde", "0")
    return Policy(**{"cutoff": "0.2", "profile": profile, "version": version} | rules)
