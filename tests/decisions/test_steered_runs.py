"""A run's choices are committed with it, so that its model audits and reproduces."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from support import book, forgery, service
from support.checks import audit


def test_a_population_is_part_of_the_snapshots_rule(trained, cli):
    where = ["--where", "Housing=RENT", "--where", "housing=own", "--where", "income>=20,000.00"]
    model = cli(
        trained.home, "train", "loans", "--recipe", "scorecard", "--effort", "quick", *where
    )
    within = [r for r in trained.loans if r["housing"] != "mortgage" and int(r["income"]) >= 20000]
    assert (model["rows"], model["left_out"]) == (
        len(within),
        {"outside the population": 600 - len(within)},
    )
    assert audit(trained.home).verdict == "verified"
    asked = cli(trained.home, "models", "settings", model["model_id"])
    assert asked["where"] == ["housing=own", "housing=rent", "income>=20000"]

    book.register(trained.home, book.loans(300, start=1000))
    later = [r for r in book.loans(300, start=1000) if r["housing"] != "mortgage"]
    later = [row for row in later if int(row["income"]) >= 20000]
    assert cli(trained.home, "validate", model["model_id"])["rows"] == len(later)


def test_an_applicant_outside_the_population_is_referred_and_that_replays(trained):
    home = trained.home
    service.enrol(home)
    service.approve(home, book.train(home, where=["housing=own"]))
    inside, outside = service.decide(home, [forgery.SAFE, forgery.SAFE | {"housing": "rent"}])
    [silent] = service.decide(home, [{n: v for n, v in forgery.SAFE.items() if n != "housing"}])
    assert (silent.decision, silent.flags) == ("refer", {"housing": "missing"})
    assert "'housing=own'" in export_model(home, inside.model_id, "sql", "ada").content.decode()
    with pytest.raises(BadInput, match="cannot change that"):
        recalibrate(home, inside.model_id, RecalibrationRequest(where="housing=rent"), "ada")
    assert (inside.decision, outside.decision, outside.pd) == ("approve", "refer", inside.pd)
    assert (outside.flags, outside.reasons[0].column) == ({"housing": "unseen"}, "housing")
    anchor(home)
    assert forgery.verified(home, outside.decision_id).verdict == "verified"
    assert audit(home, deep=True).verdict == "verified"


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("housing", "as COLUMN=VALUE"),
        ("housng=rent", "Did you mean 'housing'"),
        ("housing=rnet", "have 'rnet' as their 'housing'"),
        ("housing!=rnet", "have 'rnet' as their 'housing'"),
        (f"income!={book.loans(1)[0]['income']}", "never erased"),
        ("housing>rent", "needs a number or a date"),
        ("income>much", "is not a number"),
        ("status=repaid", "is the outcome"),
        ("loan_id=L000001", "cannot be erased"),
    ],
)
def test_a_condition_that_is_a_slip_or_picks_outcomes_is_refused(trained, condition, cause):
    with pytest.raises(BadInput, match=cause):
        book.train(trained.home, where=[condition])


def test_settings_and_bins_are_printed_edited_and_passed_back(trained, cli, tmp_path):
    home = trained.home
    portfolios.revise(home, "loans", None, Roles(exclude=("accounts",)), "lender")
    cli(home, "models", "settings", trained.model_id, "--bins", "--out", "run.toml")
    text = (tmp_path / "run.toml").read_text()
    printed = tomllib.loads(text)
    same = cli(home, "train", "loans", "--settings", "run.toml")
    assert (same["recipe"], same["effort"]) == ("scorecard", "quick")
    assert cli(home, "models", "settings", same["model_id"])["settings"]["bins"] == printed["bins"]

    others = [line for line in text.splitlines() if not line.startswith(("debt_ratio", "accounts"))]
    others.insert(others.index("[bins]") + 1, "debt_ratio = [0.4, 0.8]\naccounts = [6]")
    (tmp_path / "run.toml").write_text("\n".join(others))
    edited = cli(home, "train", "loans", "--settings", "run.toml", "--seed", 3)
    file = json.loads((home.path / edited["file"]).read_text())
    [member] = file["members"]
    knots = {
        n: t["knots"] for n, t in zip(member["features"], member["scorer"]["terms"], strict=True)
    }
    assert (knots["debt_ratio"], knots["accounts"]) == (pytest.approx([0.4, 0.8]), [6])
    assert cli(home, "reproduce", edited["model_id"])["outcome"] == "reproduced"


def test_a_policy_brings_its_own_master_scale(trained):
    home, grades = trained.home, {"Prime": "0", "Watch": "0.5", "Near prime": "0.1"}
    service.enrol(home)
    service.approve(home, trained.model_id, grades=grades)
    made = service.decide(home, trained.loans[:60])
    anchor(home)
    expected = ["Prime" if d.pd < 0.1 else "Near prime" if d.pd < 0.5 else "Watch" for d in made]
    assert ([each.grade for each in made], set(expected)) == (expected, set(grades))
    assert audit(home).verdict == "verified"
    id = forgery.forge(home, forgery.judged(home, forgery.RISKY)._replace(grade="J"))
    assert forgery.every_check(home, id) == ("failed", "decision-mismatch")
    with pytest.raises(ValueError, match="one 0, and no two alike"):
        service.approve(home, trained.model_id, grades={"A": "0.01", "B": "0.1"})


def test_a_sampled_books_yardsticks_vintages_and_exports_follow_the_weights(home, cli, tmp_path):
    rows = [
        row | {"issued": f"2020-0{1 + n % 9}-15", "stands_for": 1 + 9 * (row["status"] == "repaid")}
        for n, row in enumerate(book.loans(900))
    ]
    book.register(home, rows, roles=Roles(**book.ROLES.model_dump() | {"date": "issued"}))
    weighted = book.train(home, settings={"weight": "stands_for"})
    cli(home, "models", "test-rows", weighted, "--out", "rows.csv")
    tested = pd.read_csv(tmp_path / "rows.csv")
    rate = np.average(tested["bad"], weights=tested["weight"])
    for name in (name for name in tested if name.startswith("pd")):
        assert np.average(tested[name], weights=tested["weight"]) == pytest.approx(rate, rel=0.4)
    first = [row for row in rows if row["issued"] == "2020-01-15"]
    expected = np.average(
        [r["stands_for"] == 1 for r in first], weights=[r["stands_for"] for r in first]
    )
    vintage = Predictor.open(home, weighted).evaluation().maturity.periods[0]
    assert (vintage.loans, vintage.bad_rate) == (100, pytest.approx(expected))
    other = book.train(home, settings={"weight": "income", "exclude": ["stands_for"]})
    assert "for different books" in cli(home, "compare", weighted, other, code=2)["error"]
