"""An honest lender's books agree, and each way of lending otherwise is listed."""

import datetime
import random
import shutil

import pytest
from fastapi.testclient import TestClient

from scoretrail.api import Client
from scoretrail.api.cli.main import run
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions import log
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.reconciliation.figures import KINDS, ReconciliationRequest
from scoretrail.pipeline.services.reconciliation.reconciler import reconcile
from support import book, policy_book, service
from support.policy_book import SAFE
from support.server import serving

LABELS = Roles(open=("current",), not_booked=("withdrawn",))
RISKY = SAFE | {"debt_ratio": "0.99", "income": "15000", "amount": "7000"}
BANKRUPT = SAFE | {"bankruptcies": "1"}
STRETCHED = SAFE | {"income": "200000", "amount": "100100"}
LARGE = SAFE | {"income": "70000", "amount": "29000"}


class Desk:
    """A lender at work."""

    def __init__(self, home):
        self.home = home

    def decide(self, key, values=SAFE, **changes):
        return service.decide(self.home, [({"loan_id": key} if key else {}) | values | changes])[0]

    def override(self, made, to):
        log.override(
            self.home, made.decision_id, log.Override(decision=to, reason="Seen"), "local:ann"
        )

    def book(self, **loans):
        rows = [{"loan_id": key, "status": "current"} | values for key, values in loans.items()]
        assert book.register(self.home, rows, roles=LABELS).registered == len(rows)

    def amend(self, **loans):
        rows = [{"loan_id": key} | values for key, values in loans.items()]
        assert book.register(self.home, rows, roles=Roles(), amend=True, reason="Tape").amended

    def result(self, **request):
        return reconcile(self.home, "loans", ReconciliationRequest(**request)).result


def kinds(result):
    found = {}
    for item in result.items:
        found.setdefault(item.name, set()).add(item.kind)
    return found


def differences(result, kind):
    items = result.of_kind(kind)
    return [(e.name, d.column, d.decided, d.found) for e in items for d in e.differences]


@pytest.fixture(scope="module")
def approved(lender_template, tmp_path_factory):
    path = shutil.copytree(lender_template.home.path, tmp_path_factory.mktemp("desk") / "home")
    with Home(path) as home:
        service.approve(home, lender_template.main, **lender_template.policy | {"shadow": []})
    return path


@pytest.fixture
def desk(approved, tmp_path):
    with Home(shutil.copytree(approved, tmp_path / "desk")) as home:
        yield Desk(home)


def test_an_honest_lender_has_no_exception(desk):
    desk.decide("plain")
    desk.decide(" Spelled ", channel="WEB", amount="4000.00")
    desk.decide(None, income="61234")
    desk.override(desk.decide("overridden", RISKY), "approve")
    desk.override(desk.decide("allowed", LARGE), "approve")
    offer = desk.decide("countered", LARGE).counter_offer
    desk.decide("modest")
    desk.decide("under", LARGE)
    desk.decide("again", LARGE)
    desk.decide("again", LARGE, amount="9000")
    desk.decide("quoted", LARGE, amount="9000")
    desk.decide("quoted", LARGE)
    desk.decide("declined", BANKRUPT)
    for _ in range(2):
        service.decide(desk.home, [SAFE | {"loan_id": "retried"}], key="once")
    with Client(desk.home.path) as client:
        client.decide("loans", [RISKY | {"loan_id": "plain"}], dry_run=True)
    desk.book(
        plain=SAFE | {"age": "41"},
        SPELLED=SAFE,
        keyless=SAFE | {"income": "61234"},
        overridden=RISKY,
        allowed=LARGE,
        countered=LARGE | {"amount": offer},
        again=LARGE | {"amount": "9000"},
        quoted=LARGE | {"amount": "9000"},
        declined=BANKRUPT | {"status": "withdrawn"},
        retried=SAFE,
        modest=SAFE | {"amount": "3000"},
        under=LARGE | {"amount": str(int(offer) - 500)},
    )
    desk.amend(plain={"status": "repaid"}, modest={"status": "repaid"})
    result = desk.result()
    assert kinds(result) == {
        "allowed": {"limit-overridden"},
        "modest": {"drew-less"},
        "under": {"drew-less"},
        "again": {"repeated"},
        "quoted": {"repeated"},
    }
    assert [each.became_approval for each in result.of_kind("repeated")] == [True, False]
    assert (result.exceptions, result.at_counter_offer, result.records.compared) == (0, 2, 11)
    assert result.records.set_aside == {
        "registered before the first approval": 2000,
        "labelled as never booked": 1,
    }


def test_each_way_of_lending_without_an_approval_is_listed(desk, clock):
    desk.decide("declined", BANKRUPT)
    desk.decide("relabelled", BANKRUPT)
    desk.decide("referred", STRETCHED)
    desk.override(desk.decide("withdrawn"), "decline")
    countered = desk.decide("revoked", LARGE)
    desk.override(countered, "refer")
    desk.override(countered, "decline")
    desk.decide("beyond", LARGE)
    desk.decide("worsened")
    desk.decide("worsened", BANKRUPT)
    desk.decide("shopped", BANKRUPT)
    desk.decide("shopped")
    desk.decide(None, income="61234")
    excused = desk.decide("excused", BANKRUPT)
    desk.book(
        **dict.fromkeys(("unknown", "withdrawn", "worsened", "shopped", "late"), SAFE),
        **dict.fromkeys(("declined", "relabelled", "excused"), BANKRUPT),
        **dict.fromkeys(("twin1", "twin2"), SAFE | {"income": "61234"}),
        referred=STRETCHED,
        revoked=LARGE | {"amount": countered.counter_offer},
        beyond=LARGE,
    )
    before = desk.result()
    desk.amend(relabelled={"status": "withdrawn"})
    clock(seconds=5)
    desk.decide("late")
    desk.override(excused, "approve")
    result = desk.result()
    found = kinds(result)
    assert [found.pop(twin) for twin in ("twin1", "twin2") if twin in found] == [{"undecided"}]
    assert found == {
        **{key: {"declined"} for key in ("declined", "relabelled", "withdrawn", "excused")},
        "revoked": {"declined", "drew-less", "above-limit"},
        "unknown": {"undecided"},
        "referred": {"unsettled"},
        "late": {"approved-late"},
        "beyond": {"declined", "above-limit"},
        "worsened": {"declined", "other-values", "repeated"},
        "shopped": {"turned"},
    }
    [change] = result.of_kind("turned")[0].tries[1].changes
    assert (change.column, change.decided, change.found) == ("bankruptcies", "1", "0")
    again = desk.result(last_entry=before.last_entry.id[:12])
    assert kinds(before)["late"] == {"undecided"}
    assert again.model_copy(update={"date": before.date}) == before


def test_no_amendment_hides_another_value(desk):
    keys = ("small", "large", "mended", "raised", "blanked")
    service.decide(desk.home, [SAFE | {"loan_id": key, "amount": "2000"} for key in keys])
    decided = SAFE | {"amount": "2000"}
    desk.book(
        small=decided | {"amount": "2100"},
        large=decided | {"amount": "39000"},
        mended=decided | {"amount": "9000"},
        raised=decided,
        blanked=decided | {"amount": ""},
    )
    desk.amend(mended={"amount": "2000"}, raised={"amount": "39000"})
    desk.amend(raised={"amount": "2000"})
    result = desk.result()
    assert [(key, found) for key, _, _, found in differences(result, "other-values")] == [
        *(("blanked", None), ("large", "39000"), ("mended", "9000")),
        ("small", "2100"),
    ]
    assert differences(result, "amended") == [("raised", "amount", "2000", "39000")]
    assert {each.name for each in result.of_kind("above-limit")} == {"large", "raised"}
    assert result.of_kind("other-values")[2].note == "amount was later amended to 2000."


def test_a_generated_book_gives_just_the_loans_that_were_changed(desk):
    rng, applicants = random.Random(3), policy_book.loans(150, seed=5, start=9000)
    made = service.decide(desk.home, applicants)
    loans, expected = {}, {}
    for values, decision in zip(applicants, made, strict=True):
        key, loan = values["loan_id"], values | {"status": "current"}
        if decision.decision == "approve":
            loans[key] = loan
            if rng.random() < 0.2:
                loan["income"], expected[key] = "999", "other-values"
        elif rng.random() < 0.2:
            loans[key] = loan
            expected[key] = "declined" if decision.decision == "decline" else "unsettled"
        elif decision.counter_offer:
            loans[key] = loan | {"amount": decision.counter_offer}
    desk.book(**loans)
    # A monthly tape brings outcomes, and a debt that has moved since.
    tape = {key: {"status": "repaid", "debt_ratio": "0.5", "amount": "100"} for key in loans}
    raised, indebted = [key for key in loans if key not in expected][:2]
    tape[raised]["amount"], expected[raised] = str(int(loans[raised]["amount"]) + 1), "amended"
    tape[indebted]["debt_ratio"] = "39"
    desk.amend(**tape)
    result = desk.result()
    found = {e.name: e.kind for e in result.items if e.kind not in ("above-limit", "serviced")}
    assert found == expected
    assert len(set(expected.values())) == 4
    assert (result.counts["serviced"], result.of_kind("serviced")[0].name) == (20, indebted)
    assert result.at_counter_offer > 5
    assert any("Later tapes changed 'debt_ratio'" in each for each in result.cautions)


def test_a_dated_book_goes_by_its_dates(home, clock):
    def day(days):
        return str(today + datetime.timedelta(days=days))

    today, old = now().date(), book.loans(300)
    dated = [each | {"made": f"2019-{n % 12 + 1:02}-01"} for n, each in enumerate(old)]
    book.register(home, dated, roles=book.ROLES.model_copy(update={"date": "made"}))
    service.enrol(home)
    service.approve(home, book.train(home, all_vintages=True))
    desk, safe = Desk(home), old[0] | {"debt_ratio": "0.01", "income": "60000"}
    del safe["loan_id"], safe["status"]
    desk.decide("timely", safe)
    desk.decide("backdated", safe, debt_ratio="0.99", income="15000")
    clock(days=10)
    desk.decide("late", safe)
    made = {"timely": 1, "late": 5, "unknown": 8, "history": -30, "backdated": -30, "far": 9000}
    desk.book(**{key: safe | {"made": day(days)} for key, days in made.items()})
    assert kinds(desk.result()) == {
        "late": {"approved-late"},
        "unknown": {"undecided"},
        "far": {"undecided"},
        "history": {"late-history"},
        "backdated": {"declined", "other-values"},
    }
    within = desk.result(since=day(1), until=day(5))
    assert (kinds(within), within.records.compared) == ({"late": {"approved-late"}}, 2)
    assert kinds(desk.result(since=day(9)))["unknown"] == {"undecided"}


def test_a_loan_that_is_dated_by_its_month_may_follow_any_decision_of_that(home, clock):
    old = [each | {"made": f"2019-{n % 12 + 1:02}-01"} for n, each in enumerate(book.loans(300))]
    book.register(home, old, roles=book.ROLES.model_copy(update={"date": "made"}))
    service.enrol(home)
    service.approve(home, book.train(home, all_vintages=True))
    desk, safe = Desk(home), {"debt_ratio": "0.01", "income": "60000", "housing": "own"}
    clock(days=(now().replace(day=1) + datetime.timedelta(days=45) - now()).days)
    desk.decide("timely", safe, accounts="1")
    desk.book(timely=safe | {"accounts": "1", "sex": "male", "made": f"{now():%Y-%m}-01"})
    assert (desk.result().exceptions, desk.result().records.compared) == (0, 1)


def test_a_portfolio_with_no_key_is_matched_by_values(home):
    def keyless(rows):
        return [{name: each[name] for name in each if name != "loan_id"} for each in rows]

    roles, history = book.ROLES.model_copy(update={"key": ()}), keyless(book.loans(300))
    book.register(home, history, roles=roles)
    service.enrol(home)
    service.approve(home, book.train(home))
    new = keyless(book.loans(20, seed=4))
    outcomes = [each.decision for each in service.decide(home, new)]
    unknown = new[0] | {"income": "123", "debt_ratio": "0.777"}
    book.register(home, [each | {"status": ""} for each in (*new, unknown)], roles=roles)
    book.register(home, new, roles=roles)
    result = Desk(home).result()
    counts = {kind: count for kind, count in result.counts.items() if count}
    assert counts == {"declined": outcomes.count("decline"), "undecided": 1}
    assert result.records.set_aside["another record of the same loan"] == 20


def test_the_erased_are_counted_and_not_shown(desk, cli, tmp_path):
    desk.decide("Zebulon", BANKRUPT)
    kept, hidden = desk.decide("kept"), desk.decide("hidden", BANKRUPT)
    desk.book(Zebulon=BANKRUPT, kept=SAFE, hidden=BANKRUPT)
    cli(desk.home, "erase", "loans", "--key", "Zebulon")
    cli(desk.home, "erase", "loans", "--decision", kept.decision_id)
    listed = book.write(tmp_path / "list.csv", [{"loan_id": key} for key in ("Zebulon", "kept")])
    result = cli(desk.home, "reconcile", "loans", listed)
    found = {(each["key"]["loan_id"], each["kind"]) for each in result["items"]}
    assert found == {("kept", "decision-erased"), ("hidden", "declined"), ("hidden", "unlisted")}
    assert "Another 1 could not be checked" in result["conclusion"]
    assert result["applications"]["rows"]["set_aside"] == {"erased": 2}
    assert "Zebulon" not in str(result)
    cli(desk.home, "erase", "loans", "--decision", hidden.decision_id)
    assert kinds(desk.result()) == {"kept": {"decision-erased"}, "hidden": {"decision-erased"}}
    assert (desk.result().exceptions, desk.result().unchecked) == (2, 1)


def test_an_erased_applicant_is_no_loan_and_a_moving_balance_is(desk, cli):
    desk.decide("gone", BANKRUPT)
    cli(desk.home, "erase", "loans", "--key", "gone")
    rows = [BANKRUPT | {"loan_id": "hidden", "status": "withdrawn", "balance": "9000"}]
    roles = LABELS.model_copy(update={"after_outcome": ("balance",)})
    book.register(desk.home, rows, roles=roles, add_columns=True)
    assert (desk.result().exceptions, desk.result().unchecked) == (0, 0)
    desk.amend(hidden={"balance": "8700"})
    result = desk.result()
    assert differences(result, "unbooked-serviced") == [("hidden", "balance", "9000", "8700")]
    assert result.records.set_aside["erased at once, as for an applicant with no loan"] == 1


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ("DELETE FROM decision_rows WHERE number = 1", "decision-missing"),
        (
            "UPDATE decision_rows SET body = CAST(replace(CAST(body AS TEXT), 'decline', "
            "'approve') AS BLOB)",
            "decision-altered",
        ),
        (
            "UPDATE records SET content = CAST(replace(CAST(content AS TEXT), '39001', '20001') "
            "AS BLOB)",
            "record-altered",
        ),
    ],
)
def test_an_edited_row_gives_no_reconciliation(desk, edit, code):
    desk.decide("one", BANKRUPT)
    desk.book(one=BANKRUPT | {"amount": "39001"})
    assert desk.result().exceptions == 2
    book.sql(desk.home, edit)
    with pytest.raises(IntegrityFailure) as failure:
        desk.result()
    assert code in {each.code for each in failure.value.findings}


def test_a_list_of_applications_gives_one_answer_by_every_way_in(desk, cli, tmp_path, capsys):
    home, odd = desk.home, "=<script>"
    assert cli(home, "reconcile", "loans")["records"]["compared"] == 0
    made = {key: desk.decide(key) for key in ("listed", "understated", "unlisted")}
    desk.book(listed=SAFE | {"amount": "4500"})
    rows = {"LISTED": "4000", "understated": "39000", odd: "1", "L000001": "1"}
    listed = book.write(tmp_path / "in.csv", [{"id": k, "amount": v} for k, v in rows.items()])
    words = ["reconcile", "loans", str(listed), "--rename", "id=loan_id", "--since", "2020-01-01"]
    outs = [word for end in ("html", "csv", "json") for word in ("--out", f"r.{end}")]
    for _ in range(2):  # It replaces its own files.
        result = cli(home, *words, *outs)
    assert [(e["kind"], e["key"]["loan_id"], e["row"]) for e in result["items"]] == [
        ("other-values", "listed", None),
        ("never-decided", odd, 4),
        ("misstated", "understated", 3),
        ("unlisted", "unlisted", None),
    ]
    assert result["applications"]["rows"]["set_aside"] == {"from before the first approval": 1}
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert all(KINDS[each["kind"]].title.replace("'", "&#39;") in page for each in result["items"])
    assert (
        f"--rename id=loan_id --since 2020-01-01 --last-entry {result['last_entry']['id']}" in page
    )
    assert book.read(tmp_path / "r.csv")[1]["key:loan_id"] == f"'{odd}"
    assert "amount: decided 4000, booked 4500" in cli(home, *words, text=True)
    assert "lacks the column 'loan_id'" in cli(home, "reconcile", "loans", listed, code=2)["error"]
    assert "is also the input" in cli(home, *words, "--out", listed, code=2)["error"]

    token = users.add(home, "audrey", "auditor").token
    with serving(home, "--no-worker") as url:
        assert run([*words, "--url", url, "--token", token, "--out", "there.csv"]) == 0
        capsys.readouterr()
        with Client(url, token) as client:
            report = client.reconcile("loans", listed, rename={"id": "loan_id"})
            assert list(report.items()["key:loan_id"]) == ["listed", odd, "understated", "unlisted"]
            assert client.reconcile("loans", until="2020-01-01").figures.exceptions == 0
            with pytest.raises(BadInput, match="sinse"):
                client.reconcile("loans", listed, sinse="2020-01-01")
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "r.csv").read_bytes()
    api = TestClient(create_app(home, Settings(home=home.path)))
    api.headers["Authorization"], path = f"Bearer {token}", "/v1/portfolios/loans/reconciliation"
    form = {"files": {"file": listed.read_bytes()}, "data": {"rename": "id=loan_id"}}
    assert api.post(f"{path}/file", **form).content == (tmp_path / "r.csv").read_bytes()
    assert "understated" in api.post(f"{path}/report", **form).text
    assert "4500" in api.get(f"{path}/report").text
    assert api.get(f"{path}/file").text.count("\n") == 2
    for subject in (made["understated"].decision_id, result["items"][0]["uid"]):
        read = cli(home, "activity", "--subject", subject, "--action", "read", "--user", "audrey")
        assert "reconciliation, " in read["items"][0]["detail"]
