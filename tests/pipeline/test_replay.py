"""The replayer passes what the fast path decides, and nothing else."""

import datetime
import io
import json
import math
import random
import re
import subprocess
import sys
import zipfile
from collections import Counter
from functools import cache
from hashlib import sha256
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.approvals import Policy
from scoretrail.ledger.formats.decisions import Reason
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.schema import Column, Schema
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.ledger.verify.replay import Replayer
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer
from scoretrail.pipeline.services.deciding.profile import profile_at
from scoretrail.pipeline.services.loans.table import frame_of
from scoretrail.pipeline.services.prediction import Predictor
from support.tools import ROOT

ODD = {
    "number": ["-9", "0", "-1", "4", "9", "99", "111", "120000", "99999999", "1" + "0" * 40],
    "date": ["1900-01-01", "2019-12-31T10:00:00", "2040-01-01"],
    "text": ["boat", "RENT", " 1  Year", " "],
}


@pytest.fixture(scope="module")
def evaluation(trained):
    return trained("scorecard")[0].evaluation


class Approved:
    """A model's files as the chain would name them, and both scorers of them."""

    def __init__(self, file, baseline, types, metrics=None, rows=1200):
        files = {"file": file, "baseline": baseline}
        hashes = {field: sha256(data).hexdigest() for field, data in files.items()}
        self.read = lambda name: {hashes[f]: files[f] for f in files}.get(name[:64])
        manifest = Model.model_construct(portfolio_id="", metrics=metrics, **hashes)
        schema = Schema(columns=[Column(name=name, type=type) for name, type in types.items()])
        snapshot = SimpleNamespace(rows=rows, rule=SimpleNamespace(maturity=None, where=()))
        self.provenance = Provenance(
            Entry(1, "model", manifest, None), SimpleNamespace(settings={}), schema, snapshot
        )

    def decide(self, policy, rows):
        predictor = Predictor.of(self.provenance, self.read)
        scorer = PolicyScorer(Entry(2, "review", None, None), policy, predictor)
        return scorer.decide(rows, [None] * len(rows))

    def departures(self, policy, made):
        replayer = Replayer(policy, self.provenance, self.read)
        return [replayer.departures(each, each.sealed) for each in made]


def approved(file, types, rows, evaluation, newest=None):
    """With the baseline of these training rows."""
    model = model_file.loads(file)
    readings = model.read(frame_of([Column(name=n, type=t) for n, t in types.items()], rows))
    baseline = Baseline.of(model, readings, evaluation, newest)
    metrics = evaluation.metrics.model_dump(mode="json")
    files = Approved(file, baseline.model_dump_json().encode(), types, metrics, len(rows))
    return files, model, baseline.origin, readings


def varied(rows, types):
    """A few, or most, of each applicant's values are blank or odd."""
    rng = random.Random(0)
    for row in rows:
        names = rng.sample(sorted(types), rng.choice([0, 1, 1, 2, len(types) - 1]))
        odd = {name: rng.choice([None, rng.choice(ODD[types[name]])]) for name in names}
        yield {name: value for name, value in (row | odd).items() if value}


def assert_agreement(file, types, rows, evaluation, count, newest=None):
    files, model, origin, readings = approved(file, types, rows, evaluation, newest)
    limit = f"{sorted(model.pd(readings))[len(rows) * 2 // 3]:.4f}"
    names, seen = [name for name in model.inputs if name != origin], Counter()
    rules = {"refer_from": limit, "cutoff": f"{float(limit) + 0.05:.4f}"}
    rules["profile"] = profile_at(model, origin, readings, float(limit))
    # The first two share a wording, and the second is like the third through an unused column.
    grouped = {
        "wording": {names[0]: "Means", names[1]: "MEANS"},
        "alike": [(names[1], "unused"), ("unused", names[2])],
    }
    for more in ({"version": 1, **grouped}, {"version": 2}, {"version": 2, **grouped}):
        policy = Policy(**rules, **more)
        made = files.decide(policy, list(varied(rows[:count], types)))
        assert files.departures(policy, made) == [[]] * count
        seen.update(part for each in made for part in (each.decision, *each.sealed.flags.values()))
        seen["flags"] += sum(each.decision != policy.outcome(each.pd) for each in made)
    assert set(+seen) >= {"approve", "refer", "decline", "missing", "unseen", "out-of-range"}
    return seen


@pytest.mark.parametrize("recipe", ["scorecard", "auto", "ft-ga"])
def test_a_trained_models_decisions_pass(trained, loans, recipe, evaluation):
    data, _ = loans()
    frame = data.features.assign(issued=data.dates)
    types = {n: {"f": "number", "M": "date"}.get(t.kind, "text") for n, t in frame.dtypes.items()}
    spell = {"number": lambda v: f"{v:.8g}", "date": lambda v: str(v)[:10], "text": str}
    rows = [
        {name: spell[types[name]](value) for name, value in row.items() if value == value}
        for row in frame.to_dict("records")
    ]
    assert_agreement(model_file.dumps(trained(recipe)[0].model), types, rows, evaluation, 70)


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


@pytest.mark.parametrize("guarded", [True, False])
def test_bands_codes_dates_and_lately_filled_columns_pass(evaluation, guarded):
    file, types, rows = specified()
    document = json.loads(file)
    for feature in document["features"]:
        feature["worst"] = feature.get("worst", 1) if guarded else None
    newest = [number < 120 for number in range(len(rows))]
    seen = assert_agreement(json.dumps(document).encode(), types, rows, evaluation, 500, newest)
    assert seen["flags"] > 20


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


def applicant(*values):
    return dict.fromkeys("abcde", "0") | dict(zip("abcde", map(str, values), strict=False))


def sealing(made, **parts):
    return made._replace(sealed=made.sealed.model_copy(update=parts))


def giving(made, policy, columns):
    """The decision with these reasons, each at its true points."""
    values = made.sealed.values
    reasons = [
        Reason(
            column=name,
            text=policy.reason_text(name),
            points=round(float(values[name]) * policy.scale.factor, 4),
            value=values[name] if policy.version > 1 else None,
        )
        for name in columns
    ]
    return sealing(made, reasons=tuple(reasons))


@pytest.mark.parametrize("version", [1, 2])
def test_each_forgery_is_named(evaluation, version):
    files, policy = linear(evaluation), policy_of(version)
    [made] = files.decide(policy, [applicant(3, 2, 1, 0.5, 0.25)])
    [flagged] = files.decide(policy, [{"a": "0"}])
    first, *others = made.sealed.reasons

    def changed(**fields):
        return sealing(made, reasons=(first.model_copy(update=fields), *others))

    forgeries = [
        (giving(made, policy, "abcd"), []),
        (flagged, []),
        (made._replace(pd=made.pd - 2e-9), ["PD"]),
        (made._replace(decision="refer"), ["outcome"]),
        (made._replace(pd=0.1, decision="approve"), ["PD", "outcome"]),
        (flagged._replace(decision="approve"), ["outcome"]),
        *((giving(made, policy, c), ["reasons"]) for c in ("", "abc", "bacd", "abce", "aabc")),
        (giving(made, policy, "abcde"), ["reasons"]),
        (changed(points=first.points + 0.0002), ["reasons"]),
        (changed(text="b"), ["reasons"]),
        (changed(value="4"), ["reasons"]),
        (changed(column="unknown"), ["reasons"]),
        (sealing(made, flags={"a": "out-of-range"}), ["flags"]),
        (sealing(flagged, flags={"b": "missing"}), ["flags"]),
        (sealing(flagged, flags=flagged.sealed.flags | {"b": "unseen"}), ["flags"]),
        (sealing(made, values=made.sealed.values | {"e": "1"}), ["PD", "reasons"]),
        (sealing(made, values=made.sealed.values | {"a": "3.0"}), ["inputs"]),
        (sealing(made, values=made.sealed.values | {"z": "3"}), ["inputs"]),
    ]
    assert files.departures(policy, [each for each, _ in forgeries]) == [p for _, p in forgeries]


# The log-odds that a reason after the first must cost.
LEAST = 0.1 * math.log(2)


@pytest.mark.parametrize(
    ("values", "rules", "honest", "false"),
    [
        ((2, 1, 1), {}, ["abc", "acb"], ["bac", "ab"]),
        ((2, 1, 1.000001), {}, ["acb"], ["abc"]),
        ((1, 1, 1, 1, 1), {}, ["abcd", "edcb"], ["abc", "abcc"]),
        ((2,), {"version": 1}, ["a"], ["ab"]),
        ((2, "0.00001"), {"version": 1}, ["ab"], ["a"]),
        ((2, f"{LEAST - 1e-6:.6f}"), {}, ["a"], ["ab"]),
        ((2, f"{LEAST + 1e-6:.6f}"), {}, ["ab"], ["a"]),
        ((0,), {"cutoff": "0.01"}, [""], ["a"]),
    ],
)
def test_only_a_tie_leaves_a_choice_of_reasons(evaluation, values, rules, honest, false):
    files, policy = linear(evaluation), policy_of(**rules)
    [made] = files.decide(policy, [applicant(*values)])
    found = files.departures(policy, [made, *(giving(made, policy, c) for c in honest + false)])
    assert found == [[]] * (1 + len(honest)) + [["reasons"]] * len(false)


@pytest.mark.parametrize(("version", "least"), [(2, LEAST), (1, 1e-9 * math.log(2) / 20)])
@pytest.mark.parametrize("error", [-1e-12, 1e-12])
def test_a_reason_at_its_threshold_may_be_given_or_not(evaluation, version, least, error):
    files, policy = linear(evaluation, b=least + error), policy_of(version)
    [made] = files.decide(policy, [applicant(2, 5)])
    first, second = giving(made, policy, "ab").sealed.reasons
    second = second.model_copy(update={"points": round(least * policy.scale.factor, 4)})
    assert len(made.sealed.reasons) == 1 + (error > 0)
    either = [sealing(made, reasons=reasons) for reasons in [(first,), (first, second)]]
    assert files.departures(policy, either) == [[], []]


def test_either_of_two_tied_columns_may_stand_for_their_group(evaluation):
    files, policy = linear(evaluation), policy_of(alike=[("a", "b", "c")])
    [made] = files.decide(policy, [applicant(2, 2, 1)])
    [reason] = made.sealed.reasons
    named = [
        sealing(made, reasons=(reason.model_copy(update={"column": n, "text": n, "value": v}),))
        for n, v in zip("abc", "221", strict=True)
    ]
    assert files.departures(policy, named) == [[], [], ["reasons"]]


def test_at_the_cut_off_the_decisions_own_pd_gives_the_outcome(evaluation):
    files, policy = linear(evaluation), policy_of(cutoff="0.5")
    [declined] = files.decide(policy, [applicant(3)])
    assert (declined.pd, declined.decision) == (0.5, "decline")
    passed = sealing(declined, reasons=())._replace(decision="approve")
    made = [declined, passed._replace(pd=0.5 - 1e-12), passed]
    assert files.departures(policy, made) == [[], [], ["outcome", "reasons"]]


def test_a_long_number_that_is_a_category_is_read_as_in_training(evaluation):
    file, types, rows = specified()
    file = file.replace(b'["own", "rent"]', b'["1200", "12345678901234567000"]')
    codes = ["1200", "12345678901234567891"]
    rows = [row | {"housing": codes[number % 2]} for number, row in enumerate(rows)]
    files, model, origin, readings = approved(file, types | {"housing": "number"}, rows, evaluation)
    assert set(readings["housing"]) == {2, 3}
    policy = Policy(cutoff="0.15", profile=profile_at(model, origin, readings, 0.15), version=2)
    assert files.departures(policy, files.decide(policy, rows[:20])) == [[]] * 20


@pytest.fixture(scope="module")
def declined(evaluation):
    """The specification's model and baseline, and a function that replays a decline with others."""
    file, types, rows = specified()
    files, model, origin, readings = approved(file, types, rows, evaluation)
    policy = Policy(cutoff="0.15", profile=profile_at(model, origin, readings, 0.15), version=2)
    made = files.decide(policy, list(varied(rows[:12], types)))
    assert {each.decision for each in made} >= {"refer", "decline"}
    honest = {"file": file, "baseline": files.read(files.provenance.model.manifest.baseline)}
    return honest, lambda **other: Approved(**honest | other, types=types).departures(policy, made)


def assert_malformed(replay, message, **files):
    with pytest.raises(IntegrityFailure, match=message) as failure:
        replay(**files)
    assert [finding.code for finding in failure.value.findings] == ["artefact-malformed"]


@given(st.data())
@settings(max_examples=150)
def test_a_changed_file_is_replayed_or_is_an_integrity_failure(declined, data):
    honest, replay = declined
    field = data.draw(st.sampled_from(list(honest)))
    document = place = json.loads(honest[field])
    while True:
        keys = list(place if isinstance(place, dict) else range(len(place)))
        key = data.draw(st.sampled_from(keys))
        if not (
            place[key] and isinstance(place[key], dict | list) and data.draw(st.integers(0, 9))
        ):
            break
        place = place[key]
    odd = [None, [], {}, -7, 0, 99, 1e308, -1e308, math.nan, "date", "income", "housing", True]
    place[key] = data.draw(st.sampled_from(odd))
    try:
        found = {
            part for parts in replay(**{field: json.dumps(document).encode()}) for part in parts
        }
    except IntegrityFailure as failure:
        found = {finding.code for finding in failure.findings}
    assert found <= {"PD", "outcome", "reasons", "flags", "artefact-malformed"}


@pytest.mark.parametrize(
    ("field", "old", "new"),
    [
        ("file", b"[0.6, 0.4, 0.2, 0.1]", b"[6, 4, 2, 7]"),
        ("file", b"[0.6, 0.5, 0.25]", b"[1.7e308, -1.7e308, 1.7e308]"),
        ("file", b'"housing"', b'"unknown"'),
        ("baseline", b'"housing"', b'"unknown"'),
        ("baseline", b'"origin":"issued"', b'"origin":"unknown"'),
    ],
    ids=["votes past 1", "infinity less infinity", "schema", "bins", "origin"],
)
def test_a_model_that_cannot_be_applied(declined, field, old, new):
    honest, replay = declined
    assert_malformed(replay, "gives no PD", **{field: honest[field].replace(old, new)})


def test_a_small_model_that_would_take_too_long(declined):
    honest, replay = declined
    document = json.loads(honest["file"])
    document["columns"][1]["special"] = list(range(20_000))
    document["features"][-1]["of"] = ["debt"] * 20_000
    assert_malformed(replay, "steps to replay", file=json.dumps(document).encode())


def archive(model, method=zipfile.ZIP_DEFLATED, array=b""):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as file:
        file.writestr("schema.json", model)
        file.writestr("a.npy", array)
    return data.getvalue()


ARRAY = '{"__loader__": "NdArrayNode", "file": "a.npy"}'
LIST = '{"__loader__": "ListNode", "content": ['
HEADER = b"\x93NUMPY\x01\x00v\x00{'descr': '<f8', 'fortran_order': False, 'shape': (1000,), }\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK", "not a zip"),
        (archive(" " * 3_000_000), "unpacks past"),
        (
            archive(LIST + ",".join([ARRAY] * 200) + "]}", array=HEADER + bytes(8000)),
            "unpacks past",
        ),
        (archive("{}", zipfile.ZIP_BZIP2), "unknown method"),
        (archive(ARRAY, array=HEADER.replace(b"<f8", b"|O")), "no row of numbers"),
        (archive(ARRAY, array=HEADER + bytes(8)), "another length"),
        (archive(LIST * 500 + "]}" * 500, zipfile.ZIP_STORED), "not a model file"),
        (b"[" * 100_000, "not a model file"),
    ],
    ids=["cut", "bomb", "one array often", "bzip2", "pickle", "short", "deep", "deep JSON"],
)
def test_a_file_that_cannot_be_read(declined, data, message):
    with pytest.raises(ValueError, match=message):
        model_file.loads(data)
    for field in ("file", "baseline"):
        assert_malformed(declined[1], "cannot be read", **{field: data})


@pytest.mark.parametrize("field", ["file", "baseline"])
@pytest.mark.parametrize(
    ("data", "code"), [(None, "artefact-missing"), (b"{}", "artefact-altered")]
)
def test_a_file_that_is_not_the_committed_one(evaluation, field, data, code):
    files = linear(evaluation)
    hash = getattr(files.provenance.model.manifest, field)
    with pytest.raises(IntegrityFailure, match=code):
        Replayer(policy_of(), files.provenance, lambda n: data if hash in n else files.read(n))


def test_the_replay_loads_no_numerical_library():
    script = "import sys, scoretrail.ledger.verify.replay; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "scoretrail.ledger.formats.reference_scorer" in loaded
    assert not loaded & {"numpy", "pandas", "scipy", "sklearn", "lightgbm"}
