"""A provider's work: opening a portfolio, previews that are kept to, and erasure."""

import re

import pytest

from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure, portfolios
from support import book, service


@pytest.fixture
def tape(tmp_path):
    return lambda rows: {
        "file": ("loans.csv", book.write(tmp_path / "loans.csv", rows).read_bytes())
    }


def test_a_portfolio_is_opened_only_by_its_own_steps(home, visit, tape):
    visitor, path = visit(home, "provider"), "/new-portfolio/file"
    file = tape([*book.loans(30), book.loans(1, start=30)[0] | {"status": "current"}])
    assert (
        "There is no portfolio" in visitor.send_form("/imports", {"portfolio": "lonas"}, file).text
    )
    assert 'value="column:debt_ratio"' in visitor.send_form(path, {"portfolio": "new"}, file).text
    fields = {"portfolio": "new", "key": "column:loan_id", "target": ""}
    assert "Choose the key and the outcome" in visitor.send_form(path, fields, file).text
    fields["target"] = "column:status"
    assert 'value="bad:current"' in visitor.send_form(path, fields, file).text
    labels = ["bad:default", "good:repaid", ":current"]
    fields |= {"labels_of": "status", "label": labels, "exclude": ["housing", "accounts"]}
    assert "Confirm and open" in visitor.send_form(path, fields, file).text
    assert not portfolios.listing(home)
    assert not book.files_holding(home, b"L000029")
    visitor.confirm(path, fields, file)
    opened = portfolios.show(home, "new")
    schema = opened.definition
    assert (opened.records, schema.names("key"), schema.pending) == (31, ("loan_id",), ("current",))
    assert (schema.bad, schema.names("excluded")) == (("default",), ("housing", "accounts"))
    assert "already a portfolio" in visitor.send_form(path, fields, file).text
    assert "nothing new" in visitor.send_form("/imports", {"portfolio": "new"}, file).text


def test_a_preview_shows_what_reverts_and_is_kept_to(home, visit, tape, cli):
    book.register(home, rows := book.loans(3))
    book.register(home, [rows[0] | {"income": "123"}], amend=True)
    visitor, fields = visit(home, "provider"), {"portfolio": "loans", "amend": "true"}
    file = tape([rows[0], rows[1] | {"housing": "boat"}, rows[2]])
    shown = visitor.send_form("/imports", fields, file).text
    first, second = re.findall("<tr><td><a.*?</tr>", shown)
    assert all(each in first for each in ("L000000", ">123 ", rows[0]["income"], "Reverts"))
    assert ("boat" in second, "Reverts" in second) == (True, False)
    read = cli(home, "activity", "--subject", lookup.locate(home, "loans", ["L000000"]))["items"]
    assert read[0]["action"] == "read-record"

    book.register(home, [rows[2] | {"income": "456"}], amend=True)  # By someone else.
    digest = re.search('"confirm" value="(.*?)"', shown)[1]
    again = visitor.send_form("/imports", fields | {"confirm": digest}, file).text
    assert ("Nothing was registered" in again, ">456 " in again) == (True, True)
    assert portfolios.show(home, "loans").amendments == 2
    visitor.confirm("/imports", fields, file)
    assert portfolios.show(home, "loans").amendments == 5


def test_every_rejected_row_is_counted_explained_and_in_the_download(home, visit, tape):
    book.register(home, rows := book.loans(2))
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000000"]]), "lender")
    broken = [row | {"income": "lots"} for row in book.loans(30, start=10)]
    file = tape([rows[0], rows[1] | {"income": "1"}, *broken, *book.loans(1, start=99)])
    visitor, fields = visit(home, "provider"), {"portfolio": "loans"}
    shown = visitor.send_form("/imports", fields, file).text.partition("result-form")[2]
    for words in ("row 2: is a loan that was erased", "And 12 more", "use “Amend records whose"):
        assert words in shown
    assert not re.search('--[a-z]|name="confirm"', shown)
    lines = visitor.send_form("/imports", fields | {"download": "true"}, file).text.splitlines()
    assert (len(lines), "L000000" in str(lines)) == (33, False)
    visitor.confirm("/imports", fields | {"skip_invalid": "true"}, file)
    assert portfolios.show(home, "loans").records == 2


def test_erasure_shows_its_reach_first(live, visit):
    visitor, path = visit(live.home, "provider"), "/portfolios/loans/erasure"
    fields = {"keys": "L000001\r\nL005001"}
    shown = visitor.send_form(path, fields).text
    assert re.findall("<b>(\\d)</b>", shown) == ["1", "1", "1"]
    digest = re.search('"confirm" value="(.*?)"', shown)[1]
    visitor.send_form(path, {"keys": "L000002", "confirm": digest})
    assert portfolios.show(live.home, "loans").erased == 0
    assert "These are erased" in visitor.send_form(path, fields | {"confirm": digest}).text
    assert not book.files_holding(live.home, b"L005001")
    [unkeyed] = service.decide(live.home, [live.loans[2] | {"loan_id": None}])
    assert unkeyed.decision_id in visitor.send_form(path, {"keys": "L000002"}).text
    assert visitor.send_form(path, {"decisions": unkeyed.decision_id[:12]}).status_code == 422


def test_a_rows_problem_names_the_forms_field_and_leaves_the_users_text(home, visit, tape):
    book.register(home, book.loans(50))
    file = tape([row | {"income": "--amend"} for row in book.loans(1, start=100)])
    shown = visit(home, "provider").send_form("/imports", {"portfolio": "loans"}, file).text
    assert "give --amend under “Words for no value”" in shown
