"""Each export on a real engine, against the reader and the scorer that `predict` uses."""

import builtins
import importlib
import json
import math
import re
import symtable
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.model_file import FeatureKind, ModelSpec
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.export import pmml, python, sql
from scoretrail.pipeline.export.exportable import Exportable
from scoretrail.pipeline.scoring import model_file
from scoretrail.pipeline.services.loans.table import frame_of
from support import book, engines
from support.tools import ROOT

ID = "ab" * 32
ODD = "it's \"odd\" <b>&amp; ]]> */ -- %s {0} \\ ? '''; drop table applicants \N{HOUSE BUILDING}."
LEVELS = ("rent", "own home", "12", "são joão", "strasse", "юг", "-x", ODD)
# A column, its part of the model, the spellings that all engines read, and those that none may.
COLUMNS = [
    (
        Column(name="amount", type="number", unit="$", special=("-9",), missing=("refused", "999")),
        {"kind": "number", "special": [-9], "low": -50, "high": 2e7},
        "5000.0|00202|1.5E3|$1,200|1,234.50|1,234,567|12 USD|$ 7|-9|-9.0|.5|+3.|-51|3e7|Refused"
        "|999.0|$999|NULL|n/a|-| |\t12\r\n|\N{NO-BREAK SPACE}7|0",
        "abc|1.5k|12 months|€5|5%|1.2.3|--5|1e|5-3|#REF!|inf|1,2,3|$5$|12,34.5|1e999|0x10",
    ),
    (
        Column(name="rate", type="number", percent=True, unit="%"),
        {"kind": "number", "low": 0.0542, "high": 0.2459},
        " 13.5%|10.65 %|0.135|5.42%|24.59%|5.41%|24.6%|none",
        "13.5|%|13%%|ten%",
    ),
    (
        Column(name="term", type="number", unit="month", percent=False),
        {"kind": "number", "usual": []},
        " 36 months|60 Mos|1 month|48|",
        "3 years|months|months 36|36%",
    ),
    (
        Column(name="region", type="number", percent=False),
        {"kind": "category", "levels": ["1", "2.5", "30"], "usual": ["other"]},
        "1|1.0|01|2.50|3e1|4|0|?",
        "north",
    ),
    (
        Column(name=ODD, type="text", missing=("not given",)),
        {"kind": "category", "levels": LEVELS, "usual": ["missing"]},
        f"RENT| Own \t  Home |12.00|12.5|SÃO JOÃO|Straße|ЮГ|-x|'-x|{ODD.upper()}|boat|日本|Açu"
        "|none|NA|Not Given|\ufeffrent",
        "#REF!|#DIV/0!",
    ),
    (
        Column(name="score", type="boolean"),
        {"kind": "category", "levels": ["false", "true"]},
        "TRUE|yes|N|f|1|0.0|-|",
        "maybe|2",
    ),
    (
        Column(name="job", type="text"),
        {
            "kind": "band",
            "levels": ["< 1 year", "n.a", "2+ years"],
            "special": [1],
            "low": 0,
            "high": 2,
        },
        "< 1 Year|2+  years|n.a|retired|n/a",
        "#NAME?",
    ),
    (
        Column(name="opened", type="date"),
        {"kind": "date", "origin": "issued", "low": 0, "high": 25000},
        "Dec-2011|jan-85|Feb-49|September 2001|2000-02-29|2000-03-01|1900-03-01|2011/1/5|2011-12"
        "|3/2011|31 Jan 2004|1-Mar-96|20040131|38322|1072915200000|2004-01-31T23:30:00Z"
        "|2004-01-31 00:00:00+05:30|2004-01-31 08:15:00.5|2030-01-01|NaT"
        "|2004-01-31T23:30-02:00|2004-03-01 01:59:59.9+02|2004-03-01 02:00:00+0200"
        "|2004-01-31 05:29:00 +05:30|2003-12-31T16:00:00-08|2004-01-31 00:00:00.5+01",
        "2011-02-29|2011-13-01|2011-04-31|01/02/2011|soon|Dec|12-11|2011-12-01x|Dec-201|7"
        "|2011-12-01 25:00|2011-12-01 10:61|2011-12-01 10:00+25|2011-12-01 10:00+"
        "|2011-12-01 10:00 CET",
    ),
    (Column(name="issued", type="date"), {"kind": "date"}, "2012-06-15|", "2012-06-00"),
]
PLAIN = {column.name: read.split("|")[0] for column, _, read, _ in COLUMNS}
KEY = Column(name="id", role="key")
SCHEMA = Schema(columns=(KEY, *(each[0] for each in COLUMNS)))
# Singles, doubles between two singles, ties that round down and up, and the smallest sizes.
KNOTS = [-2.5, 0, 1e-40, 0.1, float(np.float32(0.3)), 1200.5, 2**24, 2**24 + 1, 2**24 + 4]


def additive(columns, features, terms, schema=SCHEMA):
    scorer = {"kind": "additive", "intercept": -0.7, "terms": terms}
    spec = ModelSpec(
        format="scoretrail/model/2",
        columns=[{"levels": [], "special": []} | column for column in columns],
        features=[{"against": []} | feature for feature in features],
        members=[{"name": "m", "features": [f["name"] for f in features], "scorer": scorer}],
        stack={"weights": [0.9], "intercept": 0.1, "meta": None},
        threshold=0.5,
    )
    return Exportable(ID, spec, schema)


def term(shape, knots=(), size=0):
    """No two of its effects are alike."""
    size = size or len(knots) + (shape == "steps")
    effects = [math.sin(1 + 2 * n) / 2 for n in range(size)]
    return {"shape": shape, "knots": knots, "effects": effects, "missing": 0.31}


@pytest.fixture(scope="module")
def card():
    """Every kind of column, and every shape of term."""
    parts = [
        ("value", "amount", {"worst": -1e30}, term("steps", KNOTS)),
        ("code", "amount", {}, term("levels", size=3)),
        ("value", "amount", {"high": 6000}, term("line", [0, 10, 2000, 9000])),
        ("value", "rate", {"worst": 1e30}, term("line", [0, 0.3])),
        ("value", "term", {"worst": 70, "low": 12}, term("line", [0, 100])),
        ("category", "region", {"worst": 3}, term("levels", size=5)),
        ("category", ODD, {}, term("levels", size=2 + len(LEVELS))),
        ("category", "score", {}, term("levels", size=4)),
        ("value", "job", {"worst": 9}, term("line", [-2, 10])),
        ("days", "opened", {"against": ["issued"]}, term("line", [-20000, 50000])),
        ("missing", "opened", {"worst": 1}, term("steps", [0.5])),
    ]
    return additive(
        [{"name": column.name} | spec for column, spec, _, _ in COLUMNS],
        [
            {"name": f"{name} {n}", "kind": kind, "of": [name]} | more
            for n, (kind, name, more, _) in enumerate(parts)
        ],
        [each[-1] for each in parts],
    )


def predicted(model, tape):
    scoring = model_file.loads(model.spec.encode())
    rows = list(Rows(tape, model.schema, only=scoring.inputs))
    if problems := [problem for row in rows for problem in row.problems]:
        raise BadInput("The applicants cannot be scored.", problems)
    frame = frame_of(map(model.schema.column, scoring.inputs), [row.values for row in rows])
    return pytest.approx(scoring.predict_pd(frame).tolist(), abs=1e-12, rel=0)


def pds(results):
    return [None if each["pd"] is None else float(each["pd"]) for each in results]


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.new_database()


@pytest.fixture(params=["pypmml", "sqlite", "postgresql"])
def engine(request):
    if request.param == "pypmml":
        return lambda model, rows, types=None: engines.pmml(pmml.write(model), rows)
    run = engines.sqlite
    if request.param == "postgresql":
        run = partial(engines.postgresql, request.getfixturevalue("database"))
    return lambda model, rows, types=None: run(sql.write(model), rows, types)


@pytest.fixture
def program(tmp_path):
    def run(model, content, *options):
        (tmp_path / "model.py").write_text(python.write(model), "utf-8")
        if isinstance(content, bytes):
            (tmp_path / "in.csv").write_bytes(content)
        else:
            book.write(tmp_path / "in.csv", content)
        return engines.python(tmp_path / "model.py", tmp_path / "in.csv", *options)

    return run


def spelled(place):
    return [PLAIN | {each[0].name: cell} for each in COLUMNS for cell in each[place].split("|")]


def test_a_cell_is_read_as_in_a_tape(card, engine):
    rows = [*spelled(2), dict.fromkeys(PLAIN)]
    assert pds(engine(card, rows)) == predicted(card, tape_of(rows))


def test_a_cell_that_cannot_be_read_gives_no_result(card, engine):
    # `predict` settles the last ones from the rest of the file, or with all of Unicode's tables.
    unsettled = [("amount", "1,200"), ("amount", "7,5")]
    unsettled += [(ODD, "sa\u0303o joa\u0303o"), (ODD, "own\u2003home"), (ODD, "re\u200bnt")]
    rows = [*spelled(3), *(PLAIN | {name: cell} for name, cell in unsettled)]
    *results, plain = engine(card, [*rows, PLAIN])
    assert pds([plain]) == predicted(card, tape_of([PLAIN]))
    for row, result in zip(rows, results, strict=True):
        assert [result[name] for name in ("pd", "score_2", "reason_1")] == [None] * 3, row
        if "unreadable" in result:
            assert row[result["unreadable"]] != PLAIN[result["unreadable"]]


def test_a_scorecards_predicted_value_is_missing_for_an_unreadable_row(card):
    # pypmml shows a model's main result only if the document lists no outputs.
    document = re.sub("<Output>.*</Output>", "", pmml.write(card), flags=re.DOTALL)
    *results, plain = engines.pmml(document, [*spelled(3), PLAIN])
    assert {result["predicted"] for result in results} == {None}
    assert plain["predicted"] == engines.pmml(pmml.write(card), [PLAIN])[0]["score_2"]


def test_every_characteristic_of_an_unreadable_row_is_invalid_and_not_missing(card):
    # pypmml takes either, but JPMML raises an error for points that are missing.
    root = ElementTree.fromstring(pmml.write(card))
    firsts = [each[0] for each in root.iterfind(".//{*}Characteristic")]
    assert {each.findtext("{*}ComplexPartialScore/{*}Constant") for each in firsts} == {"NaN"}


@pytest.mark.parametrize(
    ("style", "zone", "type"),
    [
        ("German", "UTC", "DATE"),
        ("SQL, DMY", "Europe/Berlin", "TIMESTAMP"),
        ("ISO", "Europe/Berlin", "TIMESTAMPTZ"),
        ("SQL, MDY", "Asia/Shanghai", "TIMESTAMPTZ"),  # Its CST would be read back as Chicago's.
        ("Postgres, DMY", "America/St_Johns", "TIMESTAMPTZ"),
        ("German", "Asia/Kolkata", "TEXT"),
    ],
)
def test_sql_reads_dates_under_any_style_and_zone(card, database, style, zone, type):
    moments = ["2004-02-03", "2004-07-31 23:30:00", "2011-01-01 00:15:00.25", "1890-05-06", None]
    rows = [PLAIN | {"opened": moment, "issued": "1950-06-07"} for moment in moments]
    rows += [PLAIN | {"opened": moment} for moment in moments]
    types, settings = {"opened": type, "issued": "DATE"}, {"datestyle": style, "timezone": zone}
    results = engines.postgresql(database, sql.write(card), rows, types, settings)
    assert pds(results) == predicted(card, tape_of(rows))


@pytest.mark.parametrize("digits", ["0", "-15"])
def test_sql_reads_floats_whole_in_a_session_that_rounds_them(card, database, digits):
    amounts = [1234.56789012345678, 999, 999.25, -9, 0, 1e-40, 2**24 + 1, math.nan, None]
    rows = [PLAIN | {"amount": amount, "rate": 0.1234567} for amount in amounts]
    types, settings = {"amount": "DOUBLE PRECISION", "rate": "REAL"}, {"extra_float_digits": digits}
    results = engines.postgresql(database, sql.write(card), rows, types, settings)
    assert pds(results) == predicted(card, tape_of(rows))


def test_sql_keeps_a_backslash_in_a_session_that_takes_it_for_an_escape(card, database):
    model, rows = replace(card, wording={"amount": "ends in \\"}), [PLAIN | {ODD: ODD}]
    settings = {"standard_conforming_strings": "off"}
    results = engines.postgresql(database, sql.write(model), rows, settings=settings)
    assert pds(results) == predicted(card, tape_of(rows))
    assert "ends in \\" in results[0].values()


def test_sql_folds_case_alike_under_a_turkish_collation(card, database):
    rows = [PLAIN | {"opened": "APRIL 2001", ODD: "NOT GIVEN"}]
    types = dict.fromkeys(PLAIN, 'TEXT COLLATE "tr-x-icu"')
    results = engines.postgresql(database, sql.write(card), rows, types)
    assert pds(results) == predicted(card, tape_of(rows))


def test_typed_values_on_an_edge_fall_as_in_predict(card, engine):
    singles = [np.float32(knot) for knot in KNOTS]
    near = [float(np.nextafter(s, np.float32(way))) for s in singles for way in (-1e9, 1e9)]
    ties = [(float(s) + other) / 2 for s, other in zip(np.repeat(singles, 2), near, strict=True)]
    amounts = [*map(float, (*KNOTS, *singles)), *near, *ties, None]
    typed = PLAIN | {"rate": 0.0542, "term": 36, "region": 2.5, "score": True}
    rows = [typed | {"amount": amount, "opened": "2001-02-03"} for amount in amounts]
    types = {"amount": "DOUBLE PRECISION", "rate": "REAL", "term": "INTEGER", "region": "NUMERIC"}
    types |= {"score": "BOOLEAN", "opened": "DATE", "issued": "TIMESTAMP"}
    assert pds(engine(card, rows, types)) == predicted(card, tape_of(rows))


def test_every_kind_of_derived_feature(engine):
    kinds = sorted(set(get_args(FeatureKind)) - {"category", "code"})
    two_sided = ("days", "ratio", "quotient")
    model = additive(
        [{"name": name, "kind": "number", "special": [-9]} for name in ("a", "b", "pd")],
        [
            {
                "name": k,
                "kind": k,
                "of": ["a", "b", "pd"],
                "against": ["pd", "b"] * (k in two_sided),
                "gaps": [[0], [0, 2], [2]] * (k == "joint"),
            }
            for k in kinds
        ],
        [term("line", [-40, -1, 0.5, 3, 60]) for _ in kinds],
        Schema(columns=[KEY, *(Column(name=name, type="number") for name in ("a", "b", "pd"))]),
    )
    cells = ["", "-9", "0", "-3.3", "17.1"]
    rows = [{"a": a, "b": b, "pd": c} for a in cells for b in cells for c in cells]
    results = engine(model, [row | {"input_pd": row["pd"]} for row in rows])
    assert pds(results) == predicted(model, tape_of(rows))


def test_points_add_up_on_the_policys_scale_and_reasons_take_its_wording(card, engine):
    wording = {"amount": ODD + "\nDROP TABLE applicants", "rate": "Terms", "term": "Terms"}
    features = card.spec.features
    model = replace(card, scale=Scale(500, 20, 40), wording=wording)
    best = {
        feature.name: -0.9 * model.scale.factor * min(each.effects)
        for feature, each in zip(features, card.spec.members[0].scorer.terms, strict=True)
    }
    results = engine(model, spelled(2)[::7])
    for result in results:
        points = [result[f"points_{feature.name}"[:50]] for feature in features]
        margin = math.log(result["pd"] / (1 - result["pd"]))
        assert result["score_2"] == pytest.approx(model.scale.score(margin))
        assert result["score_2"] == pytest.approx(model.scale.score(0.1 - 0.63) + sum(points))
        lost = {}
        for feature, own in zip(features, points, strict=True):
            reason = wording.get(feature.of[0], feature.of[0])
            lost[reason] = lost.get(reason, 0) + best[feature.name] - own
        given = [lost[result[f"reason_{n}"]] for n in (1, 2, 3, 4)]
        assert given == pytest.approx(sorted(lost.values(), reverse=True)[:4])
    assert wording["amount"] in {result["reason_1"] for result in results}


def test_a_scorecards_pmml_is_a_scorecard_that_names_its_model(card):
    root = ElementTree.fromstring(pmml.write(card))
    assert (root.tag, root.get("version")) == ("{http://www.dmg.org/PMML-4_4}PMML", "4.4")
    assert root.find("{*}Scorecard").get("modelName") == ID
    assert ODD in {each.get("reasonCode") for each in root.iterfind(".//{*}Characteristic")}
    assert all(ID in write(card).splitlines()[0] for write in (sql.write, python.write))


@pytest.mark.parametrize(("write", "character"), [(pmml.write, "\x01"), (sql.write, "\0")])
def test_a_character_that_a_language_lacks_is_refused(card, write, character):
    with pytest.raises(BadInput, match="character"):
        write(replace(card, wording={"rate": f"a{character}b"}))


def test_sql_without_a_column_fails_and_does_not_score_its_name(card):
    with pytest.raises(Exception, match=r"no such column: applicants\.job"):
        engines.sqlite(sql.write(card), [{n: v for n, v in PLAIN.items() if n != "job"}])


def test_sql_is_not_misled_by_a_column_that_is_named_like_an_output(card):
    [result] = engines.sqlite(sql.write(card), [PLAIN | {"score_2": "1", "points_rate 3": "1"}])
    assert pds([result]) == predicted(card, tape_of([PLAIN]))


def test_every_recipe(trained, recipe, loans, program):
    spec, (data, _) = model_file.specify(trained(recipe)[0].model), loans()
    # The training rows lie on the trees' thresholds and the terms' knots.
    frame = data.features.assign(issued=data.dates)[:60]
    rows = frame.astype(object).map(str, na_action="ignore").where(pd.notna(frame), "")
    rows = rows.to_dict("records")
    rows += [rows[0] | {"home": "boat", "debt": "-1", "income": "0"}, dict.fromkeys(rows[0], "NA")]
    types = {"home": "text", "first_credit": "date", "issued": "date"}
    schema = Schema(columns=[Column(name=n, type=types.get(n, "number")) for n in frame])
    model = Exportable(ID, spec, schema)
    expected = predicted(model, tape_of(rows))
    assert pds(engines.pmml(pmml.write(model), rows)) == expected
    assert pds(program(model, rows)[0]) == expected
    if model.is_additive:
        assert pds(engines.sqlite(sql.write(model), rows)) == expected
    else:
        with pytest.raises(BadInput, match="only for a scorecard"):
            sql.write(model)


@pytest.mark.parametrize("with_meta", [False, True])
def test_trees_votes_and_a_meta_learner_in_pmml(with_meta):
    text = (ROOT / "docs" / "formats.md").read_text("utf-8")
    document = json.loads(re.findall(r'```json\n(\{\s*"format".*?)```', text, re.DOTALL)[0])
    if with_meta:
        meta = document["members"][2]["scorer"] | {"votes": False}
        split = meta["trees"][0] | {"threshold": [-2.5, -2.0, float(np.float32(0.4054651))]}
        stump = dict.fromkeys(split, ()) | {"leaves": [0.25]}
        document["stack"] |= {"weights": [2], "meta": meta | {"trees": [split, stump]}}
    spec = ModelSpec.model_validate(document)
    types = {"category": "text", "band": "text"}
    columns = [Column(name=c.name, type=types.get(c.kind, c.kind)) for c in spec.columns]
    model = Exportable(ID, spec, Schema(columns=columns))
    given = [json.loads(row) for row in re.findall(r"^\| `(\{.*\})` \| 0\.\d+ \|$", text, re.M)]
    rows = [dict.fromkeys(model.schema.names()) | row for row in given]
    *results, bad = engines.pmml(pmml.write(model), [*rows, rows[0] | {"debt": "much"}])
    assert pds(results) == predicted(model, tape_of(rows))
    assert bad == {"pd": None, "unreadable": "debt"}


def test_the_program_can_be_imported_and_has_each_name_that_it_uses_once(card):
    source, names = python.write(card), {"__name__": "model"}
    exec(source, names)
    assert names["MODEL_ID"] == ID

    def global_names(scope):
        yield from (each.get_name() for each in scope.get_symbols() if each.is_global())
        for inner in scope.get_children():
            yield from global_names(inner)

    used = set(global_names(symtable.symtable(source, "model.py", "exec")))
    assert used - {*names, *dir(builtins)} == {"Reader"}  # It is imported only for mypy.
    modules = [importlib.import_module(f"scoretrail.{name}") for name in python._MODULES[1:]]
    meanings = {(name, id(value)) for module in modules for name, value in vars(module).items()}
    counts = Counter(name for name, _ in meanings if not name.startswith("__"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_program_reads_every_spelling(card, program):
    rows = [row | {"id": f"00{n}"} for n, row in enumerate(spelled(2))]
    rows += [rows[0] | {"amount": "(9)", ODD: "sa\u0303o  joa\u0303o", "opened": "31.01.2004"}]
    results, _ = program(card, rows)
    assert pds(results) == predicted(card, tape_of(rows))
    assert list(results[1].items())[:2] == [("row", "3"), ("id", "001")]


LAID_OUT = (
    "Applicants of June\n\nID;Amount;RATE;Term;Region;home;Score;Job;Opened;Issued\n"
    "a;1.234,5;13,5%;36;1;São João;yes;n.a;01/02/2004;13/06/2012\n"
    "b;1.200;7%;60;2,5;rent;no;;03/04/2001;15/06/2012\n"
    "Total amount funded: 2434\n"
)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_program_reads_a_file_as_predict_does(card, program, tmp_path, encoding):
    results, _ = program(card, LAID_OUT.encode(encoding), "--rename", f"home={ODD}")
    reading = Reading(rename={"home": ODD}, encoding=encoding)
    with (tmp_path / "in.csv").open("rb") as file:
        tape = open_tape(file, "in.csv", reading, Expected.of(SCHEMA))
        assert pds(results) == predicted(card, tape)
    assert [(each["row"], each["id"]) for each in results] == [("4", "a"), ("5", "b")]


@pytest.mark.parametrize(
    ("old", "new", "encoding", "message"),
    [
        (";60;", ";5 years;", "utf-8", "row 5, column 'term', value '5 years': is in year"),
        (";Job;", ";Work;", "utf-8", "lacks the column 'job'"),
        (";no;;", ";no;", "utf-8", "row 5: has 9 cells"),
        ("São João", "ЮГ", "cp1251", "row 4, column .* Give its --encoding"),
    ],
)
def test_the_program_names_what_it_cannot_read(card, program, old, new, encoding, message):
    content = LAID_OUT.replace(old, new).encode(encoding)
    _, done = program(card, content, "--rename", f"home={ODD}")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(message, done.stderr)
