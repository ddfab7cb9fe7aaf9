import re

from scoretrail.ledger.audit import memory
from scoretrail.ledger.audit.trail import trail
from scoretrail.ledger.audit.verdict import audit
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.records import batches, lookup, portfolios
from scoretrail.pipeline.ledgered import catalogue
from support import book, service


def states(home, id):
    return [(step.kind, step.state) for step in trail(home, id, memory.recent(home)).steps]


def test_a_step_is_verified_only_by_an_audit_that_covered_it(live):
    home, uid = live.home, lookup.locate(live.home, "loans", ["L000500"])
    assert {state for _, state in states(home, live.model_id)} == {"anchored"}
    memory.remember(home, audit(home, uid), "auditor")
    assert [kind for kind, state in states(home, uid) if state == "verified"] == ["record"]
    memory.remember(home, audit(home, live.model_id), "auditor")
    assert {("batch", "verified"), ("approval", "anchored")} <= set(states(home, live.model_id))
    memory.remember(home, audit(home), "auditor")
    [later] = service.decide(home, live.loans[:1])
    assert states(home, later.decision_id)[-2:] == [
        ("approval", "verified"),
        ("decision", "pending"),
    ]
    anchor(home)
    assert states(home, later.decision_id)[-1] == ("decision", "anchored")


def test_a_swapped_model_file_shows_at_once_despite_an_earlier_pass(live):
    memory.remember(live.home, audit(live.home), "auditor")
    file = catalogue.model(live.home, live.model_id).file
    (live.home.path / file).write_bytes(b"another model")
    found = dict(states(live.home, live.model_id))
    assert [found[kind] for kind in ("run", "model", "approval")] == [
        "verified",
        "failed",
        "tainted",
    ]


def test_many_batches_share_a_box_and_those_that_fail_stand_apart(home, visit):
    loans = book.loans(300)
    for start in range(0, 300, 50):
        book.register(home, loans[start : start + 50])
    model_id, visitor = book.train(home), visit(home)
    schema_id = portfolios.show(home, "loans").schema_id

    def boxes(id=model_id):
        page = visitor.get(f"/lineage/{id}").text.split("</svg>")[0]
        return re.findall('aria-label="(Batch(?:es [0-9]+)?).*?: (.*?)"', page)

    assert boxes() == boxes(schema_id) == [("Batches 6", "On chain")]
    [first, *others] = [batch.number for batch in batches.listing(home, "loans", 9)]
    book.sql(home, "UPDATE manifests SET body = body || ' ' WHERE number = ?", first)
    assert boxes() == [("Batch", "Failed"), ("Batches 5", "On chain")]
    book.sql(home, "UPDATE records SET content = '{}' WHERE batch >= ?", others[2])
    visitor.send_form("/audit")
    assert boxes() == [("Batch", "Failed")] * 3 + [("Batches 3", "Failed")]


def test_a_narrow_pass_does_not_hide_a_failed_audit(live, visit, cli):
    visitor = visit(live.home)
    book.sql(live.home, "UPDATE records SET content = '{}' WHERE position = 300")
    cli(live.home, "audit", code=1)
    uid, bearer = lookup.locate(live.home, "loans", ["L000500"]), f"Bearer {visitor.token}"
    visitor.get(f"/v1/audit/{uid}", headers={"Authorization": bearer})
    assert [past.audit.verdict for past in memory.recent(live.home)] == ["verified", "failed"]
    assert "An audit failed" in visitor.get("/").text


def test_an_audit_stands_when_it_cannot_be_remembered(home, cli):
    book.sql(home, "DROP TABLE audits")
    assert cli(home, "audit")["verdict"] == "verified"


def test_the_audit_page_outlives_what_it_must_report(trained, visit):
    visitor = visit(trained.home)
    book.sql(trained.home, "UPDATE manifests SET body = '{}' WHERE kind = 'schema'")
    refused = visitor.get("/")
    assert (refused.status_code, 'An <a href="/audit">' in refused.text) == (409, True)
    assert "manifest-altered" in visitor.send_form("/audit").text


def test_an_outage_of_the_chain_is_no_failure(trained, visit):
    (trained.home.path / "chain.sqlite").unlink()
    visitor = visit(trained.home)
    assert "The chain does not answer" in visitor.get("/").text
    assert visitor.get("/chain").status_code == 503
    assert "</span> Incomplete" in visitor.send_form("/audit").text
