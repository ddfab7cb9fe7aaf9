"""`profile` on a home: which records it takes, and its ways in."""

import shutil

import numpy as np
import pandas as pd
import pytest

from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats.maturity import TOO_YOUNG, months_after
from scoretrail.ledger.home import Home
from scoretrail.pipeline.exploration import correlations
from scoretrail.pipeline.exploration.page import render
from scoretrail.pipeline.services.exploring import ProfileRequest, profile
from support import book

ROLES = book.ROLES.model_copy(
    update={"date": "opened", "borrower": "client", "exclude": ("accounts",)}
)


def dated_loans():
    """Ten loans in each of 36 months. Those of the last year are open unless they defaulted."""
    loans = book.loans(360)
    for number, loan in enumerate(loans):
        opened, is_bad = months_after("2020-01-15", number // 10), loan["status"] == "default"
        loan |= {
            "client": f"C{number}",
            "opened": str(opened),
            "default_date": str(months_after(str(opened), 1 + number % 9)) * is_bad,
            "recoveries": str(number * is_bad),
            "status": "current" if number >= 240 and not is_bad else loan["status"],
        }
    return loans


@pytest.fixture(scope="module")
def template(empty_template, tmp_path_factory):
    with Home(shutil.copytree(empty_template, tmp_path_factory.mktemp("dated") / "home")) as home:
        book.register(home, dated_loans(), roles=ROLES)
    return home.path


@pytest.fixture
def dated(template, tmp_path):
    with Home(shutil.copytree(template, tmp_path / "dated")) as home:
        yield home


def test_it_takes_mature_loans_covers_every_column_and_commits_nothing(dated):
    before = book.sql(dated, "SELECT count(*) FROM manifests")
    found = profile(dated, "LOANS")
    bads = sum(loan["status"] == "default" for loan in dated_loans()[:240])
    assert (found.rows, found.bads, found.left_out) == (240, bads, {TOO_YOUNG: 120})
    assert {column.name: column.use for column in found.columns} == {
        **dict.fromkeys(("income", "debt_ratio", "housing"), "feature"),
        **dict.fromkeys(("recoveries", "default_date"), "leak"),
        **dict.fromkeys(("accounts", "opened"), "excluded"),
        "sex": "protected",
    }
    assert all(bool(column.reason) == (column.use != "feature") for column in found.columns)
    assert [column.use for column in found.columns[:2]] == ["leak", "leak"]
    assert sum(vintage.loans for vintage in found.maturity.periods) == 360
    assert "Defaults by months on the book" in render(found)
    assert book.sql(dated, "SELECT count(*) FROM manifests") == before


def test_the_command_and_the_routes_give_the_same_window(dated, cli, connect, tmp_path):
    options = "--window", 3, "--until", "2021-12-31"
    answer = cli(dated, "profile", "loans", *options, "--out", "page.html")
    early = [loan for n, loan in enumerate(dated_loans()[:240]) if n % 9 < 3]
    assert answer["bads"] == sum(loan["status"] == "default" for loan in early)
    api, query = connect(dated, "validator"), {"window": 3, "until": "2021-12-31"}
    assert api.get("/v1/portfolios/loans/profile", params=query).json() == answer
    page = api.get("/v1/portfolios/loans/profile/report", params=query)
    assert page.text == (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "sandbox" in page.headers["content-security-policy"]
    refusal = api.get("/v1/portfolios/loans/profile", params=query | {"all_vintages": True})
    assert (refusal.status_code, "goes with a window" in refusal.text) == (422, True)
    text = cli(dated, "profile", "loans", text=True)
    assert text.index("recoveries") < text.index("debt_ratio") < text.index("housing")


@pytest.mark.parametrize("roles", [book.ROLES, book.Roles(key=("loan_id",))])
def test_a_book_with_few_outcomes_or_none_gets_all_that_needs_none(home, roles):
    loans = book.loans(150)
    book.register(home, loans[:20] + [loan | {"status": ""} for loan in loans[20:]], roles=roles)
    found = profile(home, "loans")
    income = next(column for column in found.columns if column.name == "income")
    assert (found.rows, found.bad_rate, income.iv, income.bins[0].woe) == (150, None, None, None)
    assert [period.label for period in income.periods] == ["1 to 50", "51 to 100", "101 to 150"]
    assert found.correlations
    assert "need 20 defaults" in found.cautions[0]
    assert "WoE" not in render(found)


def test_an_empty_period_and_a_changed_record_are_refused(dated):
    with pytest.raises(BadInput, match=r"found 0\. 360 are outside the date range"):
        profile(dated, "loans", ProfileRequest(since="2030-01-01"))
    book.sql(dated, "UPDATE records SET content = '{}' WHERE position = 0")
    with pytest.raises(IntegrityFailure) as failure:
        profile(dated, "loans")
    assert {finding.code for finding in failure.value.findings} == {"record-altered"}


def test_a_wide_books_strong_pairs_are_exact_and_its_weak_ones_close():
    random, width = np.random.default_rng(0), 60
    values = random.normal(size=(600, 1)) * random.random(width) + random.normal(size=(600, width))
    values[random.random(values.shape) < np.arange(width) % 3 / 5] = np.nan
    values[:, 0] = np.where(np.isnan(values[:, 1]), values[:, 0], 0)  # Constant beside the second.
    weights = np.ones(600)
    ranks = [correlations._Ranks(column, weights) for column in values.T]
    pairs = np.triu_indices(width, 1)
    found = correlations._spearmans(ranks, weights)[pairs]
    expected = pd.DataFrame(values).corr("spearman").to_numpy()[pairs]
    assert np.isnan(expected[0])
    assert found == pytest.approx(expected, abs=0.01, nan_ok=True)
    strongest = np.argsort(-np.abs(expected))[: 10 * width]
    assert found[strongest] == pytest.approx(expected[strongest], abs=1e-9)
