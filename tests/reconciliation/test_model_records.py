"""Every record of a portfolio has its use, or its reason to be left out."""

import zipfile
from collections import Counter
from types import SimpleNamespace

import pytest

from scoretrail.api import Client
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.model_records.listing import model_records
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from support import book
from support.tools import ROOT


def test_each_record_has_the_reason_that_its_values_give(home, cli, tmp_path):
    loans, expected = book.loans(500), {}
    for number, loan in enumerate(loans):
        loan["made"] = f"{2015 + number % 5}-06-01"
        loan["status"] = {7: "current"}.get(number % 23, loan["status"])
        reasons = {
            "outside the date range": loan["made"] < "2016",
            "outside the population": loan["accounts"] == "0",
            "no outcome yet": loan["status"] == "current",
            "used for training": True,
        }
        expected[loan["loan_id"]] = next(reason for reason, holds in reasons.items() if holds)
    book.register(home, loans, roles=book.ROLES.model_copy(update={"date": "made"}))
    used = [key for key in expected if expected[key] == "used for training"]

    def amend(key):
        book.register(
            home, [{"loan_id": key, "income": "7"}], roles=Roles(), amend=True, reason="x"
        )

    amend(used[0])
    cli(home, "erase", "loans", "--key", used[1])
    model = book.train(home, since="2016-01-01", where=("accounts>0",), all_vintages=True)
    cli(home, "models", "test-rows", model, "--out", "tested.csv")
    tested = {row["key:loan_id"] for row in book.read(tmp_path / "tested.csv")}
    amend(used[2])
    book.register(home, [loans[1] | {"loan_id": "L000900"}], roles=Roles())
    cli(home, "erase", "loans", "--key", used[3], "--key", "L000000")
    outs = [word for end in ("html", "csv", "json") for word in ("--out", f"r.{end}")]
    for _ in range(2):  # It replaces its own files.
        result = cli(home, "model-records", model[:12], *outs)

    rows = book.read(tmp_path / "r.csv")
    by_key = {row["key:loan_id"]: row for row in rows if row["erased"] == "no"}
    for key in (used[1], used[3], "L000000"):
        del expected[key]
    expected["L000900"] = "registered after the snapshot"
    assert {key: row["reason"] for key, row in by_key.items()} == expected
    assert sorted(row["reason"] for row in rows if row["erased"] == "yes") == [
        *("erased", "left out, and erased since", "used for training")
    ]
    assert {key for key in by_key if by_key[key]["test_row"] == "yes"} == tested - {used[3]}
    versions = [(by_key[key]["version"], by_key[key]["amended_since"]) for key in used[:3:2]]
    assert versions == [("2", "no"), ("1", "yes")]
    [step] = result["steps"]
    assert {e["reason"]: e["listed"] - (e["committed"] or 0) for e in step["counts"]} == {
        **dict.fromkeys(
            ("loans that the snapshot holds", "outside the population", "no outcome yet"), 0
        ),
        **{"erased": 0, "outside the date range": -1, "left out, and erased since": 1},
    }
    assert (result["total"], result["used"]) == (501, len(used) - 1)
    assert f"learned from {len(used) - 1} of" in (tmp_path / "r.html").read_text()
    assert "outside the population" in cli(home, "model-records", model, text=True)
    assert cli(home, "activity", "--subject", rows[0]["uid"], "--action", "read")["items"]


def test_a_recalibrated_model_has_its_parents_records_too(trained):
    home, first = trained.home, trained.model_id
    book.register(home, book.loans(200, seed=2, start=2000))
    second = recalibrate(home, first, RecalibrationRequest(), "modeller")
    book.register(home, book.loans(5, seed=2, start=3000))
    third = recalibrate(home, second, RecalibrationRequest(rate="10%"), "modeller")
    with Client(home.path) as client:
        report = client.model_records(client.model(third))
    table = report.records().fillna("")
    assert Counter(zip(table["used"], table["model_id"], strict=True)) == {
        ("training", first): 600,
        ("recalibration", second): 200,
        ("no", ""): 5,
    }
    assert [step.model_id for step in report.figures.steps] == [first, second, third]


def test_applications_that_were_never_booked_show_how_they_were_used(home):
    loans = book.loans(500)
    for loan in loans[:90]:
        loan["status"] = "declined" if float(loan["debt_ratio"]) > 0.5 else "withdrawn"
    roles = book.ROLES.model_copy(update={"not_booked": ("declined", "withdrawn")})
    book.register(home, loans, roles=roles)
    result = model_records(home, book.train(home)).result
    assert Counter(each.used for each in result.records) == {"training": 410, "baseline": 90}
    assert not any(each.test_row for each in result.records if each.used != "training")
    assert [(e.listed, e.committed) for e in result.steps[0].counts] == [(410, 410), (90, 90)]
    inferring = book.train(home, settings={"infer_rejects": True, "declined": ["declined"]})
    uses = {
        each.key["loan_id"]: each.used for each in model_records(home, inferring).result.records
    }
    by_label = {"declined": "inferred", "withdrawn": "baseline"}
    assert uses == {each["loan_id"]: by_label.get(each["status"], "training") for each in loans}


def test_an_edited_record_gives_no_list(trained):
    edit = "CAST(replace(CAST(content AS TEXT), 'L00', 'M00') AS BLOB)"
    book.sql(trained.home, f"UPDATE records SET content = {edit} WHERE position = 3")
    with pytest.raises(IntegrityFailure) as failure:
        model_records(trained.home, trained.model_id)
    assert {each.code for each in failure.value.findings} == {"record-altered"}


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_an_earlier_releases_home_is_listed_and_reconciled(fixture, cli, tmp_path):
    with zipfile.ZipFile(ROOT / "tests/released" / fixture) as archive:
        archive.extractall(tmp_path)
    place = SimpleNamespace(path=tmp_path / "home", backends=Backends())
    cli(place, "restore", "backup.zip")
    for model in cli(place, "models", "list")["models"]:
        result = cli(place, "model-records", model["model_id"])
        held = result["steps"][-1]["counts"][0]
        assert result["used"] == held["committed"] == held["listed"] > 250
        assert result["total"] == len({each["uid"] for each in result["records"]})
    reconciled = cli(place, "reconcile", result["portfolio"])
    assert reconciled["records"]["total"] == result["total"]
    assert reconciled["decisions"]["compared"] == 11
