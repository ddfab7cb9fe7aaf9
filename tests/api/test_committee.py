"""A model's test rows, its cut-offs by money, and its comparison with another."""

import io
import json
import re
import shutil
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from scoretrail.ledger.admin import users
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.maturity import Maturity, Window
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.evaluation.performance import bands
from scoretrail.pipeline.services.committee.money import Book, correction_of
from scoretrail.pipeline.services.committee.shared_rows import shared_rows
from scoretrail.pipeline.services.training import artefacts
from scoretrail.pipeline.services.training.reproduction import reproduce
from support import book, service

MONEY = ["--exposure", "amount", "--lgd", "60%", "--margin", "0.2"]


def dated(count, seed=0, start=0):
    loans = book.loans(count, seed, start)
    for n, loan in enumerate(loans):
        loan["issued"] = f"{2020 + seed}-{n % 12 + 1:02}-15"
        loan["amount"] = {0: "", 1: "-50"}.get(n % 37, str(1000 + n * 7 % 900))
        loan["branch"] = ("=north", "south")[n % 5 < 2]
    return loans


ROLES = book.ROLES.model_copy(update={"date": "issued", "exclude": ("amount", "branch")})


@pytest.fixture(scope="module")
def template(empty_template, tmp_path_factory):
    """Two scorecards on the same records, the second of them coarser."""
    path = shutil.copytree(empty_template, tmp_path_factory.mktemp("committee") / "home")
    with Home(path) as home:
        book.register(home, dated(600), roles=ROLES)
        first = book.train(home, settings={"segments": ["branch", "housing"], "holdout": 0.4})
        return path, first, book.train(home, settings={"max_bins": 2, "holdout": 0.3})


@pytest.fixture
def models(template, tmp_path):
    with Home(shutil.copytree(template[0], tmp_path / "committee")) as home:
        yield home, *template[1:]


def exported(cli, home, model):
    cli(home, "models", "test-rows", model, "--out", "rows.csv")
    return pd.read_csv("rows.csv")


def test_the_reports_figures_follow_from_the_exported_rows(models, connect):
    home, model, _ = models
    api = connect(home, "validator")
    report = api.get(f"/v1/models/{model}/evaluation").json()
    answer = api.post(f"/v1/models/{model}/test-rows")
    rows = pd.read_csv(io.StringIO(answer.text))
    export = api.get(f"/v1/lineage/{answer.headers['Scoretrail-Export-Id']}")
    assert answer.headers["Scoretrail-Snapshot-Id"] in export.text

    bad, pds, declined = rows.bad, rows.pd, rows.pd >= rows.threshold
    false_rate, true_rate, _ = sk.roc_curve(bad, pds)
    expected = {
        "rows": len(rows),
        "auc": sk.roc_auc_score(bad, pds, sample_weight=rows.weight),
        "ks": (true_rate - false_rate).max(),
        "brier": sk.brier_score_loss(bad, pds),
        "log_loss": sk.log_loss(bad, pds),
        "average_precision": sk.average_precision_score(bad, pds),
        "calibration_error": (pds - bad).groupby(pds * 10 // 1).sum().abs().sum() / len(rows),
        "f1": sk.f1_score(bad, declined),
        "mcc": sk.matthews_corrcoef(bad, declined),
    }
    assert {name: report["metrics"][name] for name in expected} == pytest.approx(expected)
    for row in report["leaderboard"]:
        own = pds if row["role"] == "model" else rows[f"pd:{row['name']}"]
        assert row["auc"] == pytest.approx(sk.roc_auc_score(bad, own))
    for row in report["cutoffs"]:
        within = pds <= row["pd"] + 1e-12
        assert (row["approval_rate"], row["bad_rate"], row["score"]) == pytest.approx(
            (within.mean(), bad[within].mean(), 600 + 20 * np.log2((1 / row["pd"] - 1) / 50))
        )
    parts = [(row, pds.between(row["pd_from"], row["pd_to"], "left")) for row in report["grades"]]
    parts += [(row, rows.vintage == row["value"]) for row in report["vintages"]]
    parts += [(row, rows["group:sex"] == row["value"]) for row in report["groups"]]
    for row in report["segments"]:  # A spreadsheet must not take "=north" for a formula.
        parts.append((row, rows[f"segment:{row['column']}"] == row["value"].replace("=", "'=")))
    assert (len(report["vintages"]), len(report["segments"]), len(report["groups"])) == (5, 5, 2)
    for row, within in parts:
        assert (row["rows"], row["mean_pd"], row["bad_rate"]) == pytest.approx(
            (within.sum(), pds[within].mean(), bad[within].mean())
        )
        if row.get("auc"):
            assert row["auc"] == pytest.approx(sk.roc_auc_score(bad[within], pds[within]))


def test_erasure_leaves_a_pd_that_belongs_to_nobody(models, cli):
    home, model, _ = models
    gone = exported(cli, home, model).iloc[0]
    stored = json.loads(book.artefact(home, model, "test_rows").read_text())
    assert stored.keys() == {"format", "keys", "pds", "folds", "thresholds", "challengers"}
    assert stored["keys"] == sorted(stored["keys"])
    salt = bytes.fromhex(cli(home, "record", gone.uid)["versions"][0]["salt"])
    key = sha256(b"scoretrail/test-row/1\n" + salt).hexdigest()[:16]
    assert stored["pds"][stored["keys"].index(key)] == pytest.approx(gone.pd, abs=1e-12)
    erasure.erase(home, "loans", erasure.ErasureRequest(uids=[gone.uid], reason="asked"), "lender")
    answer = cli(home, "models", "test-rows", model, "--out", "after.csv")
    assert (answer["rows"], answer["erased"]) == (len(stored["keys"]) - 1 - answer["withheld"], 1)
    assert gone.uid not in set(pd.read_csv("after.csv").uid)
    newest = cli(home, "activity", "--action", "export")["items"][0]
    assert newest["count"] == answer["rows"]
    assert newest not in cli(home, "activity", "--subject", gone.uid)["items"]
    assert answer["export_id"] not in (before := cli(home, "lineage", gone.uid)["exports"])
    assert before
    assert cli(home, "audit")["verdict"] == "verified"


def test_reproducing_compares_the_test_rows(models, monkeypatch):
    home, honest = models[0], artefacts.held_out_pds
    with monkeypatch.context() as patch:
        patch.setattr(
            artefacts,
            "held_out_pds",
            lambda rows, taken: honest(replace(rows, pds=rows.pds / 2), taken),
        )
        model = book.train(home, settings={"segments": ["branch"]})
    assert reproduce(home, model, Progress()).differs == ("test rows",)


def test_a_cutoffs_sums_are_those_of_the_loans_that_it_approves(models, cli, connect):
    home, model, _ = models
    rows = exported(cli, home, model).merge(
        pd.DataFrame(dated(600)), left_on="key:loan_id", right_on="loan_id"
    )
    amounts = pd.to_numeric(rows.amount).where(lambda amount: amount >= 0)
    table = cli(home, "cutoffs", model, *MONEY)
    assert (table["without_exposure"], table["break_even"]) == (
        amounts.isna().sum(),
        pytest.approx(0.25),
    )
    assert np.diff([0, *(row["rows"] for row in table["cutoffs"])]).min() >= 5
    for row in table["cutoffs"]:
        within = rows.pd < float(row["cutoff"])
        lent, bad, money = amounts[within], rows.bad[within], row["money"]
        assert (row["approval_rate"], row["bad_rate"]) == pytest.approx((within.mean(), bad.mean()))
        assert money["expected_loss"] == pytest.approx((0.6 * lent * rows.pd[within]).sum())
        assert money["realised_loss"] == pytest.approx(0.6 * lent[bad == 1].sum())
        assert money["profit"] == pytest.approx(0.2 * lent[bad == 0].sum() - money["realised_loss"])

    service.enrol(home)
    service.approve(home, model, cutoff=table["best"], points="700")
    query = {"exposure": "amount", "lgd": "0.6", "margin": "20%"}
    served = connect(home, "auditor").get(f"/v1/models/{model}/cutoffs", params=query).json()
    [before], [after] = ([row for row in t["cutoffs"] if row["best"]] for t in (table, served))
    assert after == before | {"score": pytest.approx(before["score"] + 100)}
    assert "is blank, negative or a code" in cli(home, "cutoffs", model, *MONEY, text=True)
    for words, cause in [
        (MONEY[:4], "give margin too"),
        ([*MONEY[:5], "10"], "margin"),
        (["--exposure", "amuont", *MONEY[2:]], "'amount'"),
        (["--exposure", "housing", *MONEY[2:]], "column of amounts"),
    ]:
        assert cause in cli(home, "cutoffs", model, *words, code=2, text=True)


def test_the_best_cutoff_ignores_noise_but_not_pds_that_are_wrong():
    rng, limits = np.random.default_rng(0), np.arange(5, 60, 5) / 100
    pds, amounts = expit(rng.normal(-1.3, 1, 2000)), rng.lognormal(8, 0.5, 2000)
    approvals = [pds < limit for limit in limits]

    def chosen(true):
        bad = (rng.random(2000) < true) * 1
        correction = correction_of(bands(bad, pds))
        loans = Book(bad, correction.pds(pds) if correction else pds, amounts, 0.6, 0.2)
        profits = [loans.money(approved, None).profit for approved in approvals]
        return limits[loans.best(approvals)], limits[np.argmax(profits)]

    marked, peaks = np.transpose([chosen(pds) for _ in range(60)])
    assert np.mean(marked == 0.25) > 0.9 > 0.7 > np.mean(peaks == 0.25)
    assert chosen(2 * pds / (1 + pds))[0] == 0.15  # At twice the odds, 1 in 7 breaks even.
    assert Book(np.arange(2000) % 2, pds, amounts, 1, 0.01).best(approvals) is None


def test_a_few_huge_loans_do_not_bring_a_losing_cutoff_near_the_best():
    rng, limits = np.random.default_rng(1), np.arange(5, 100, 5) / 100
    pds = expit(rng.normal(-0.8, 1, 3000))
    approvals, marked = [pds < limit for limit in limits], 0
    for _ in range(20):
        amounts = rng.pareto(1.1, 3000)
        loans = Book((rng.random(3000) < pds) * 1, pds, amounts, 0.6, 0.2)
        best = approvals[loans.best(approvals)]
        rows = [loans.money(approved, best) for approved in approvals]
        near = [row.expected_profit for row in rows if row.near_best]
        assert min(near) >= 0.9 * max(row.expected_profit for row in rows) > 0
        marked += len(near)
    assert marked > 20


def test_a_comparison_takes_shared_test_rows_until_there_are_later_records(models, cli, connect):
    home, first, second = models
    both = exported(cli, home, first).merge(exported(cli, home, second), on=["uid", "bad"])
    found = cli(home, "compare", first, second, "--approval-rate", "60%")
    assert (found["source"], found["rows"]) == ("test-rows", len(both))
    gain = sk.roc_auc_score(both.bad, both.pd_y) - sk.roc_auc_score(both.bad, both.pd_x)
    errors = (both.pd_y - both.bad) ** 2 - (both.pd_x - both.bad) ** 2
    assert (found["auc"]["value"], found["brier"]["value"]) == pytest.approx((gain, errors.mean()))
    assert found["brier"]["high"] == pytest.approx(errors.mean() + 1.96 * errors.sem(), abs=1e-5)
    assert found["first"]["approval_rate"] == pytest.approx(0.6, abs=0.05)
    groups = both.groupby(
        [both.pd_x < found["first"]["cutoff"], both.pd_y < found["second"]["cutoff"]]
    )
    sides = [(True, True), (True, False), (False, True), (False, False)]
    for group, side in zip(found["swap_set"], sides, strict=True):
        assert group["rows"] == groups.size().get(side, 0)
        assert group["bad_rate"] == (
            pytest.approx(groups.bad.mean()[side]) if group["rows"] >= 5 else None
        )

    book.register(home, dated(200, seed=1, start=1000), roles=ROLES)
    service.enrol(home)
    service.approve(home, first, cutoff="0.3")
    service.approve(home, second, cutoff="0.45")
    found = connect(home, "modeller").get(f"/v1/models/{first}/comparison/{second}").json()
    assert (found["source"], found["rows"]) == ("other-records", 200)
    assert (found["first"]["cutoff"], found["second"]["cutoff"]) == (0.3, 0.45)
    assert "swapped in" in cli(home, "compare", first, second, text=True)


def test_a_comparison_says_why_it_cannot_be_made(models, cli, connect):
    home, first, second = models
    assert "two different models" in cli(home, "compare", first, first, code=2)["error"]
    one, other = (verified_provenance(home, model) for model in (first, second))
    window = Maturity(
        origination="issued", until="2021-01-01", window=Window(months=12, outcome_date="ended")
    )
    rule = other.snapshot.rule.model_copy(update={"maturity": window})
    earlier = other.model.of(other.model.manifest.model_copy(update={"test_rows": None}))
    assert b"test_rows" not in earlier.manifest.body()
    for changes, cause in [
        ({"snapshot": other.snapshot.model_copy(update={"rule": rule})}, "within 12 months"),
        ({"snapshot": other.snapshot.model_copy(update={"portfolio_id": "0"})}, "portfolios"),
        ({"schema": other.schema.model_copy(update={"bad": ("late",)})}, "status is 'late'"),
        ({"model": earlier}, "kept no test rows"),
    ]:
        with pytest.raises(BadInput, match=cause):
            shared_rows(home, one, replace(other, **changes))

    token = users.add(home, "limited", "validator", limited_to=["loans"]).token
    book.register(home, book.loans(2), "cards")
    foreign = lookup.locate(home, "cards", ["L000001"])
    path, headers = f"/v1/models/{first}/comparison/{foreign}", {"Authorization": f"Bearer {token}"}
    assert connect(home).get(path, headers=headers).status_code == 403

    defaults = exported(cli, home, second).query("bad == 1").uid[10:]
    erasure.erase(home, "loans", erasure.ErasureRequest(uids=list(defaults), reason="x"), "lender")
    error = cli(home, "compare", first, second, code=2)["error"]
    assert "outside both snapshots number none" in error
    assert re.search(r"of which ([0-9]|10) defaulted", error)  # Some are withheld.
