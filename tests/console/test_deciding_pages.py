"""A decider's work: applicants, referrals, and the list of decisions by every way in."""

import re

import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import DecisionFilter, listing, open_referrals
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure
from scoretrail.ledger.records.erasure import ErasureRequest, erase
from scoretrail.ledger.transparency.following import MAX_LAG
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from support import book, service
from support.forgery import SAFE

pytestmark = pytest.mark.usefixtures("nobody_anchors")

FORM = "/portfolios/loans/applicant"


def fields_of(applicant):
    """A browser also sends the fields that were left empty."""
    whole = dict.fromkeys(book.loans(1)[0], "") | applicant
    return {f"column:{name}": value for name, value in whole.items()}


def waiting(home):
    return [d.decision_id for d in listing(home, "loans", 99, 0, DecisionFilter(decision="refer"))]


def override(home, id, outcome, **more):
    return log.override(
        home, id, log.Override(decision=outcome, reason="Seen", **more), "local:clerk"
    )


def test_an_applicant_is_recorded_only_as_it_was_shown_and_only_once(live, visit):
    home, visitor = live.home, visit(live.home, "decider")
    assert '<option value="mortgage">' in visitor.get(FORM).text
    assert "Every field is empty" in visitor.send_form(FORM, {"column:loan_id": "N1"}).text
    fields = fields_of(SAFE | {"housing": "boat"}) | {"retry_key": "one"}
    shown = visitor.send_form(FORM, fields).text
    assert "<li>housing: unseen" in shown
    assert live.model_id in shown
    confirmed = fields | {"confirm": re.search('"confirm" value="(.*?)"', shown)[1]}
    assert (
        "Nothing was recorded" in visitor.send_form(FORM, confirmed | {"column:income": "1"}).text
    )
    assert listing(home, "loans", 1)[0].number == 40
    places = {visitor.send_form(FORM, confirmed).headers["location"] for _ in range(2)}
    [last] = listing(home, "loans", 1)
    assert (last.number, last.by, places) == (41, "the decider", {f"/decisions/{last.decision_id}"})
    service.approve(home, live.model_id, cutoff="0.5")
    assert "Nothing was recorded" in visitor.send_form(FORM, confirmed | {"retry_key": "2"}).text


def test_the_form_asks_whether_someone_with_an_erased_persons_inputs_is_new(live, visit):
    visitor, fields = visit(live.home, "decider"), fields_of(SAFE | {"loan_id": ""})
    assert "new_applicants" not in visitor.send_form(FORM, fields).text
    first = visitor.confirm(FORM, fields).headers["location"].rpartition("/")[2]
    erase(live.home, "loans", ErasureRequest(decisions=[first], reason="asked"), "local:m")
    assert 'name="new_applicants"' in visitor.send_form(FORM, fields).text
    assert visitor.confirm(FORM, fields | {"new_applicants": "true"}).status_code == 303


def test_a_percentage_is_typed_as_one_and_a_what_if_follows_the_whole_policy(home, visit):
    book.register(
        home, [r | {"debt_ratio": f"{float(r['debt_ratio']):.1%}"} for r in book.loans(400)]
    )
    service.enrol(home)
    service.approve(home, model_id := book.train(home), cutoff="0.99", refer_from="0.5")
    visitor = visit(home)
    for typed, stored in {
        "9.91": "0.0991",
        "0.9": "0.009",
        "9.91 %": "0.0991",
        "97": "0.97",
    }.items():
        answer = visitor.confirm(FORM, fields_of(SAFE | {"debt_ratio": typed}))
        assert log.show(home, answer.headers["location"][-64:]).values["debt_ratio"] == stored
    risky = fields_of(SAFE | {"debt_ratio": "97", "income": "15000"})
    tried = visitor.send_form(f"/models/{model_id}/what-if", risky).text
    assert ("</span> Refer" in tried, "97%" in tried) == (True, True)
    assert listing(home, "loans", 1)[0].number == 4


def test_a_referral_is_settled_once_and_every_page_shows_the_outcome_in_force(live, visit):
    home, visitor = live.home, visit(live.home, "decider")
    id, *others = waiting(home)
    assert f"{len(others) + 1} open referral" in visitor.get("/").text
    settled = {"decision": "approve", "reason": "Payslip seen", "was": "refer", "queue_offset": 25}
    queue = visitor.opened(visitor.send_form(f"/decisions/{id}/overrides", settled)).text
    assert re.findall("/decisions/(.{64})/overrides", queue) == others[::-1]
    late = visitor.send_form(f"/decisions/{id}/overrides", settled | {"decision": "decline"})
    assert "the decider has changed the outcome" in late.text
    first = listing(home, "loans", 1)[0].decision_id
    override(home, id, "decline")
    for each in (id, first):
        tile = visitor.get(f"/decisions/{each}").text.partition("Outcome now")[2][:200]
        assert "Decline" in tile
        row = (
            visitor.get("/portfolios/loans/decisions?limit=9").text
            + visitor.get("/portfolios/loans/decisions?offset=25").text
        )
        assert "Decline" in row.partition(f"/decisions/{each}")[2].partition("</tr>")[0]
    assert visitor.get(f"/lineage/{id}").text.count("now decline") == 4  # Two steps, drawn twice.


def test_a_refusal_is_shown_although_its_form_has_gone(live, visit):
    visitor, [id, *_] = visit(live.home, "decider"), waiting(live.home)
    erasure.erase(live.home, "loans", erasure.ErasureRequest(decisions=[id]), "lender")
    answer = visitor.send_form(f"/decisions/{id}/overrides", {"decision": "approve", "reason": "x"})
    assert re.search('<div id="result"><p[^>]*>The decision has been erased', answer.text)
    assert "erased before anyone settled it" in answer.text


@pytest.mark.real_parts
def test_the_queue_holds_each_referral_in_force_also_after_an_upgrade(home):
    book.register(home, book.loans(300))
    service.enrol(home)
    service.approve(home, book.train(home), cutoff="0.9", refer_from="0.2")
    made = service.decide(home, book.loans(20, start=700))
    kept, settled, erased, *rest = [d.decision_id for d in made if d.decision == "refer"]
    approved = next(d.decision_id for d in made if d.decision == "approve")
    override(home, settled, "approve")
    with pytest.raises(Conflict, match="meanwhile"):
        override(home, settled, "decline", was="refer")
    referred = override(home, approved, "refer").decision_id
    erasure.erase(home, "loans", erasure.ErasureRequest(decisions=[erased]), "lender")
    expected = [referred, *reversed(rest), kept]
    assert (waiting(home), list(open_referrals(home).values())) == (expected, [len(expected)])
    is_postgres = home.backends.database_url is not None
    book.sql(
        home, "DROP FUNCTION note_decided CASCADE" if is_postgres else "DROP TRIGGER note_decided"
    )
    added = "referrals decided_loans seal log_state decision_setbacks vintage_counts"
    for table in added.split():
        book.sql(home, f"DROP TABLE {table}")
    book.sql(home, "CREATE TABLE log_state (body text NOT NULL, voucher text)")
    book.sql(home, "ALTER TABLE jobs DROP COLUMN seconds_left")
    book.sql(home, "UPDATE alembic_version SET version_num = '5'")
    with Home(home.path, home.backends) as upgraded:
        assert waiting(upgraded) == expected


def test_the_filters_agree_over_http_the_command_line_and_the_console(live, visit, cli):
    home, between = live.home, now().isoformat()
    service.approve(home, second := book.train(home, seed=1), cutoff="0.4")
    later = service.decide(home, book.loans(9, start=8000))
    override(home, next(d for d in later if d.decision == "approve").decision_id, "decline")
    everything, visitor = listing(home, "loans", 99), visit(home)
    token = {"Authorization": f"Bearer {users.add(home, 'reader', 'auditor').token}"}
    superseded = {d.overrides for d in everything}
    for query, expected in [
        ({"since": between}, everything[:10]),
        (
            {"until": between, "decision": "decline"},
            [d for d in everything[10:] if d.current == "decline"],
        ),
        (
            {"model": second[:8], "decision": "approve"},
            [
                d
                for d in everything[:10]
                if d.decision == "approve" and d.decision_id not in superseded
            ],
        ),
    ]:
        ids = [each.decision_id for each in expected]
        answer = visitor.get("/v1/portfolios/loans/decisions", params=query, headers=token).json()
        options = [word for name, value in query.items() for word in (f"--{name}", value)]
        for found in (
            answer["items"],
            cli(home, "decisions", "list", "loans", *options)["decisions"],
        ):
            assert [each["decision_id"] for each in found] == ids != []
        page = visitor.get("/portfolios/loans/decisions", params=query).text
        assert re.findall('href="/decisions/(.{64})"', page) == ids
        assert expected[0].key["loan_id"] in page
    for path in ("/v1/portfolios/loans/decisions?snice=2020-01-01", "/v1/portfolios?model=1"):
        assert "There is no parameter" in visitor.get(path, headers=token).json()["detail"]
    limited = "/v1/portfolios/loans/profile?where=housing=own&where=housing=rent"
    assert 0 < visitor.get(limited, headers=token).json()["rows"] < 600


def test_an_edited_decision_spoils_only_its_own_row_and_its_page_leads_on(live, visit):
    home, visitor = live.home, visit(live.home, "auditor")
    anchor(home)
    edited = listing(home, "loans", 1)[0].decision_id
    book.sql(
        home,
        "UPDATE decisions SET body = replace(body, 'decider', 'another') WHERE id = ?",
        edited,
    )
    page = visitor.get("/portfolios/loans/decisions").text
    assert (page.count("</span> Failed"), page.count('href="/decisions/')) == (1, 25)
    own = visitor.get(f"/decisions/{edited}").text
    assert "Audit this" in own
    batch = re.search('Batch</dt>.*?href="(.*?)"', own, re.DOTALL)[1]
    assert "Failed" in visitor.get(batch).text.partition("</h1>")[0]


@pytest.mark.parametrize(
    ("edit", "later"),
    [("UPDATE decision_rows SET overrides = NULL", 0), ("DELETE FROM decision_rows", 2 * MAX_LAG)],
)
def test_a_hidden_override_fails_the_decision_that_it_changed(live, visit, cli, edit, later):
    home, visitor = live.home, visit(live.home)
    id = waiting(home)[0]
    override(home, id, "decline")
    anchor(home)
    deciding = DecisionService(home)
    for applicant in book.loans(later, start=8000):
        service.decide(home, [applicant], None, deciding)
        anchor(home)
    book.sql(home, f"{edit} WHERE overrides = ?", id)
    shown = visitor.get(f"/decisions/{id}")
    assert (shown.status_code, "lacks that override" in shown.text) == (409, True)
    row = visitor.get(f"/portfolios/loans/decisions?offset={later}").text.partition(
        f"/decisions/{id}"
    )[2]
    assert "Failed" in row.partition("</tr>")[0]
    assert "Failed" in visitor.get(f"/lineage/{id}").text.partition("</h1>")[0]
    cli(home, "receipt", id, "--out", "receipt.txt", code=1)
    cli(home, "decisions", "override", id, "--to", "approve", "--reason", "Again", code=1)


def test_a_decider_is_told_that_the_live_model_has_failed(live, visit):
    visitor, path = visit(live.home, "decider"), "/portfolios/loans/applicant"
    assert "would fail an audit" not in visitor.get(path).text
    file = book.artefact(live.home, live.model_id)
    file.write_bytes(file.read_bytes() + b" ")
    assert "would fail an audit" in visitor.get(path).text
    assert "would fail an audit" in visitor.send_form(path, {"column:income": "40000"}).text
