"""The console in real Chromium, against a real server and its worker."""

import pytest
from playwright.sync_api import expect, sync_playwright

from scoretrail.ledger.admin import users
from scoretrail.ledger.records import portfolios
from support import book, tools
from support.server import serving

NAME = "<b>retail</b> / 2024"
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
PATIENCE_MS = 180_000  # Only keeps a broken test from hanging.


@pytest.fixture
def page(home):
    """Signed in as an admin. Any error, policy violation or request to another host fails."""
    faults, program = [], tools.tool("chromium")
    with serving(home) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(base_url=url, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.goto("/")
        page.get_by_label("Token").fill(users.add(home, "admin", "admin").token)
        page.keyboard.press("Enter")
        yield page
        browser.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def test_from_an_upload_to_tampering_found(home, page, tmp_path):
    follow(page, "Upload a file")
    page.get_by_label("Portfolio").fill(NAME)
    page.locator("[name=file]").set_input_files(book.write(tmp_path / "a.csv", book.loans(400)))
    for label, value in {"Target": "status", "Bad outcomes": "default", "Key": "loan_id"}.items():
        page.get_by_label(label).fill(value)
    press(page, "Preview")
    expect(page.locator("#result")).to_contain_text("Received400")
    page.get_by_label("Good outcomes").fill("repaid")
    expect(page.locator("#result")).to_be_empty()  # What was not previewed cannot be confirmed.
    assert not portfolios.listing(home)
    press(page, "Preview")
    press(page, "Confirm and register")
    follow(page, "Open the portfolio")
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.get_by_role("img", name="Bad rate by batch")).to_be_visible()

    follow(page, "Train")
    page.get_by_label("Recipe").select_option("scorecard")
    page.get_by_label("Effort").select_option("quick")
    press(page, "Start")
    follow(page, "Open the model")  # It appears by itself, when the run ends.
    page.locator("h1").get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    model = f"/models/{page.evaluate('() => navigator.clipboard.readText()')}"
    assert page.url.endswith(model)
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(NAME)
    follow(page, "Try an applicant")
    page.get_by_label("debt_ratio").fill("0.9")
    press(page, "Score")
    expect(page.locator("#result")).to_contain_text("Probability of default")

    page.goto(model)
    for step in ("Snapshot", "Batch"):
        page.locator(".graph:visible").get_by_label(step).click()
        expect(page.locator("h1")).to_contain_text(step)
        expect(page.locator("h1")).to_contain_text("On chain")
    page.get_by_role("searchbox").fill("L000000")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text(" of 400 leaves")

    follow(page, "Audit")
    press(page, "Run the audit")
    expect(page.locator("#verdict h2")).to_contain_text("Verified")
    page.goto(model)
    expect(page.locator(".graph:visible").get_by_label("Verified")).to_have_count(5)

    book.sql(home, "UPDATE records SET content = replace(content, 'L0', 'X0') WHERE position = 9")
    press(page, "Audit this")
    expect(page.locator("#verdict h2")).to_contain_text("Failed")
    for words in ("is not what was committed", "Expected", "Observed", "record-altered"):
        expect(page.locator(".findings")).to_contain_text(words)

    page.set_viewport_size({"width": 375, "height": 700})
    for path in ("/", "/audit", "/runs", "/chain", model):
        page.goto(path)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 375, path
    expect(page.locator(".graph:visible").get_by_label("Batch")).to_contain_text("Failed")
    expect(page.locator(".graph:visible").get_by_label("Model")).to_contain_text("Source failed")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
