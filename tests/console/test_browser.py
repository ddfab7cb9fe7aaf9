"""Each role's work in real Chromium, by keyboard alone, against a real server and its worker."""

import shlex

import httpx
import pytest
from playwright.sync_api import expect

from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.records import portfolios
from support import book, service
from support.browser import behind_https, browsing
from support.server import serving

NAME = "<b>retail</b> / 2024"
PHONE = {"width": 375, "height": 700}


def token(home, role):
    return users.add(home, f"the {role}", role).token


def open_a_portfolio(person, home, tape):
    person.follow("Open a portfolio")
    person.type("portfolio", NAME)
    person.attach(book.write(tape, book.loans(400)))
    person.press("Read the columns")
    person.choose("key", "loan_id")
    person.choose("target", "status")
    person.press("Preview")
    person.choose("label", "Bad: it defaulted")
    person.choose("label", "Good: it was repaid", 1)
    person.press("Preview")
    person.sees("Received400")
    person.choose("borrower", "housing")  # What was not previewed cannot be confirmed.
    expect(person.field("confirm")).to_have_count(0)
    person.choose("borrower", "None")
    assert not portfolios.listing(home)
    person.press("Preview")
    person.press("Confirm and open the portfolio")
    person.follow("Open the portfolio")
    expect(person.page.locator("h1")).to_have_text(NAME)
    expect(person.page.get_by_role("img", name="Bad rate by batch")).to_be_visible()


def train(person):
    person.follow(NAME)
    person.follow("Train")
    person.choose("recipe", "scorecard")
    person.choose("effort", "Quick")
    person.type("seed", "-1")
    person.press("Start")
    person.sees("seed", "[role=alert]")
    expect(person.field("recipe")).to_have_value("scorecard")  # The refusal took nothing away.
    person.type("seed", "1")
    person.press("Start")
    person.follow("Open the model")  # It appears by itself, when the run ends.
    person.use(person.page.locator("h1").get_by_role("button", name="Copy"))
    expect(person.page.get_by_role("status")).to_have_text("Copied")
    model = f"/models/{person.page.evaluate('() => navigator.clipboard.readText()')}"
    assert person.page.url.endswith(model)
    person.follow("Report")
    expect(person.page.frame_locator("iframe").locator("body")).to_contain_text(NAME)
    person.follow("Export")
    assert model.removeprefix("/models/") in person.download("Download the model")
    return model


def choose_a_policy(person, model):
    person.page.goto(model)
    person.follow("Approve or reject")
    person.press("Decline from 50%")
    expect(person.field("cutoff")).to_have_value("50%")
    person.type("refer_from", "60%")
    person.press("Show the command to approve")
    person.sees("refer", "[role=alert]")
    person.type("refer_from", "10%")
    person.type("wording:debt_ratio", "Your debts are high")
    person.press("Show the command to approve")
    person.sees("scoretrail approve", "#result-form")
    return shlex.split(person.page.locator("#result-form .command code").inner_text())


def refer_and_settle(person):
    person.follow(NAME)
    person.follow("Decisions")
    person.follow("Decide an applicant")
    person.use(person.field("column:loan_id"))
    person.sees("Every field is empty", "[role=alert]")
    for name, value in {"loan_id": "A1", "income": "40000", "debt_ratio": "0.4"}.items():
        person.type(f"column:{name}", value)
    person.keys.press("Enter")
    person.sees("will decide")
    person.press("Confirm and record")
    person.sees("Settle this referral")
    person.sees("Number1")  # Neither Enter recorded anything.
    person.follow("Decisions")
    person.follow("Open referrals")
    person.tick("Approve")
    person.type("reason", "The payslips are in order")
    person.press("Record my decision")
    person.sees("Your decision is recorded")
    person.follow("Show those that still wait")
    person.sees("No referral is waiting")
    person.follow("Decisions")
    person.choose("decision", "Approve")
    person.press("Filter")
    person.page.wait_for_url("**decision=approve**")
    person.sees("A1", "tbody")


def box(page, title):
    return page.locator(f'.graph:visible [aria-label^="{title} "]').first


def audit_and_find_tampering(person, home, model):
    page = person.page
    page.goto(model)
    for step in ("Snapshot", "Batch"):
        person.use(box(page, step))
        person.sees(step, "h1")
        person.sees("On chain", "h1")
    person.search("L000000")
    person.sees(" of 400 leaves")
    person.search("L9")
    person.follow("Chain")
    page.go_back()
    person.sees("Matches for “L9”")

    person.follow("Audit")
    person.press("Run the audit")
    person.sees("Verified", "#verdict h2")
    page.goto(model)
    expect(box(page, "Batch")).to_contain_text("Verified")
    book.sql(home, "UPDATE records SET content = replace(content, 'L0', 'X0') WHERE position = 9")
    person.press("Audit this")
    person.sees("Failed", "#verdict h2")
    person.follow("Chain")
    page.go_back()
    for words in ("is not what was committed", "Expected", "Observed", "record-altered"):
        person.sees(words, "#verdict .findings")

    page.set_viewport_size(PHONE)
    for path in ("/", "/audit", "/runs", "/chain", "/activity", model):
        page.goto(path)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"], path
    expect(box(page, "Batch")).to_contain_text("Failed")
    expect(box(page, "Model")).to_contain_text("Source failed")


@pytest.mark.parametrize("home", ["real"], indirect=True)  # The other tests have the default.
def test_each_role_finishes_its_work(home, cli, tmp_path, monkeypatch):
    validator = service.enrol(home).token
    (tmp_path / "validator.key").write_text(service.key_of("validator").hex())
    with serving(home) as url, browsing(url) as person:
        person.sign_in(token(home, "provider"))
        open_a_portfolio(person, home, tmp_path / "tape.csv")
        person.sign_in(token(home, "modeller"))
        model = train(person)

        person.sign_in(validator)
        monkeypatch.setenv("SCORETRAIL_TOKEN", validator)
        policy = cli(home, *choose_a_policy(person, model)[1:])["policy"]
        assert (policy["cutoff"], policy["refer_from"]) == ("0.5", "0.1")
        assert policy["wording"] == {"debt_ratio": "Your debts are high"}

        person.sign_in(token(home, "decider"))
        refer_and_settle(person)
        person.sign_in(token(home, "auditor"))
        audit_and_find_tampering(person, home, model)
        person.press("Sign out")
        person.sees("Sign in", "h1")


def test_a_provider_amends_what_was_previewed_and_erases(home, tmp_path):
    book.register(home, rows := book.loans(30))
    tape, broken = tmp_path / "tape.csv", [row | {"income": "plenty"} for row in rows[5:]]
    with serving(home, "--no-worker") as url, browsing(url) as person:
        person.sign_in(token(home, "provider"))
        person.follow("Upload a file")
        person.attach(book.write(tape, rows[:5] + broken))
        person.press("Preview")
        person.sees("And 5 more")
        assert person.download("Download the rejected rows").count("\n") == 26

        book.write(tape, [rows[0] | {"income": "123"}, *rows[1:]])
        person.tick("Amend records")
        person.press("Preview")
        person.sees("saved again", "[role=alert]")
        person.attach(tape)
        person.press("Preview")
        person.sees("L000000", "tbody")
        book.register(home, [rows[1] | {"income": "456"}], amend=True)  # By someone else.
        person.press("Confirm and register")
        person.sees("Nothing was registered", "[role=alert]")
        person.sees("Reverts", "tbody")
        assert portfolios.show(home, "loans").amendments == 1

        person.search("L000001")
        person.follow("Erase")
        person.press("Show what would be erased")
        person.sees("Versions2")
        person.sees("Loan L000001")
        assert portfolios.show(home, "loans").erased == 0
        person.press("Erase these for good")
        person.sees("These are erased")
        assert portfolios.show(home, "loans").erased == 1


def test_a_form_outlives_a_change_of_model_and_the_end_of_its_session(live):
    home = live.home
    narrow = book.train(home, settings={"exclude": ["income"]})
    service.approve(home, narrow, expires="9999-12-31")
    with serving(home, "--no-worker") as url, browsing(url) as person:
        person.sign_in(token(home, "decider"))
        person.page.goto("/portfolios/loans/applicant")
        person.type("column:debt_ratio", "0.55")
        person.press("Check the applicant")
        person.sees("will decide")
        service.approve(home, live.model_id)
        person.press("Confirm and record")
        person.sees("It also asks for 'income'", "[role=alert]")
        person.type("column:income", "40000")
        person.press("Check the applicant")
        person.sees("40000", "#result-form")
        users.revoke(home, "the decider", "admin")
        person.press("Confirm and record")
        person.sees("Your session has ended", "[role=alert]")
        expect(person.field("column:debt_ratio")).to_have_value("0.55")
    assert book.sql(home, "SELECT count(*) FROM decisions") == [(40,)]


def test_a_validator_retires_a_model_behind_https(live, tmp_path):
    validator = token(live.home, "validator")
    with (
        serving(live.home, "--no-worker") as plain,
        behind_https(plain, tmp_path) as url,
        browsing(url) as person,
    ):

        def session():
            [found] = [c for c in person.page.context.cookies() if c["name"] == sessions.COOKIE]
            assert (found["secure"], found["httpOnly"], found["sameSite"]) == (True, True, "Lax")
            return {sessions.COOKIE: found["value"]}

        person.sign_in(validator)
        first = session()
        assert httpx.get(plain, cookies=first).status_code == 200
        person.page.goto(f"/models/{live.model_id}")
        person.follow("Review")
        person.press("Show the command to reject")
        person.sees(f"--url {url}")
        person.follow("Summary")
        person.follow("Retire")
        person.type("reason", "It has drifted")
        person.tick("I understand")
        person.press("Retire the model")
        person.sees("Retired", "h1")

        person.sign_in(validator)
        second = session()
        person.press("Sign out")
        person.sees("Sign in", "h1")
        assert [httpx.get(plain, cookies=each).status_code for each in (first, second)] == [303] * 2
