import re

from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.queries.verified_lineage import verified_lineage
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.verify import inspection
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.ledger.verify.witnesses import TrustedKeys
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from scoretrail.pipeline.services.validation.validations import validate
from support import book, service
from support.checks import audit
from support.forgery import RISKY, SAFE, forge, judged


def steps(home, id):
    return verified_lineage(home, lineage(home, id, with_batches=False, is_checked=False)).steps


def states(home, id):
    return [(step.kind, step.state) for step in steps(home, id)]


def state(home, id):
    return next(step.state for step in steps(home, id) if step.id == id)


def audited(home, subject=None, **options):
    return past_audits.remember(
        home, audit(home, subject, Rescorer(), **options), "auditor"
    ).audit.verdict


def test_a_step_is_verified_only_by_an_audit_that_covered_it(live):
    home, uid = live.home, lookup.locate(live.home, "loans", ["L000500"])
    assert {state for _, state in states(home, live.model_id)} == {"anchored"}
    past_audits.remember(home, audit(home, uid), "auditor")
    assert [kind for kind, state in states(home, uid) if state == "verified"] == ["record"]
    past_audits.remember(home, audit(home, live.model_id), "auditor")
    assert {("batch", "verified"), ("approval", "anchored")} <= set(states(home, live.model_id))
    past_audits.remember(home, audit(home), "auditor")
    [later] = service.decide(home, live.loans[:1])
    assert states(home, later.decision_id)[-2:] == [
        ("approval", "verified"),
        ("decision", "pending"),
    ]
    anchor(home)
    assert states(home, later.decision_id)[-1] == ("decision", "anchored")


def test_a_swapped_model_file_shows_at_once_despite_an_earlier_pass(live):
    past_audits.remember(live.home, audit(live.home), "auditor")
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
    listed = visitor.get(f"/lineage/{schema_id}").text.partition('id="parts"')[2]
    assert listed.count("50 records") == 6
    [first, *others] = [batch.number for batch in portfolios.batches(home, "loans", 9)]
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
    assert [past.audit.verdict for past in past_audits.recent(live.home)] == ["verified", "failed"]
    assert "An audit failed" in visitor.get("/").text


def test_an_audit_stands_when_it_cannot_be_remembered(home, cli):
    book.sql(home, "CREATE TRIGGER broken BEFORE INSERT ON audits BEGIN DELETE FROM absent; END")
    assert cli(home, "audit")["verdict"] == "verified"


def test_the_audit_page_outlives_what_it_must_report(trained, visit):
    visitor = visit(trained.home)
    book.sql(trained.home, "UPDATE manifests SET body = '{}' WHERE kind = 'schema'")
    refused = visitor.get("/")
    assert (refused.status_code, 'An <a href="/audit">' in refused.text) == (409, True)
    assert "manifest-altered" in visitor.opened(visitor.send_form("/audit")).text


def test_an_outage_of_the_chain_is_no_failure(trained, visit):
    (trained.home.path / "chain.sqlite").unlink()
    visitor = visit(trained.home)
    assert "The chain does not answer" in visitor.get("/").text
    assert visitor.get("/chain").status_code == 503
    assert "</span> Incomplete" in visitor.opened(visitor.send_form("/audit")).text


def test_the_batch_of_an_edited_decision_fails(live):
    assert audited(live.home) == "verified"
    [(id,)] = book.sql(
        live.home, "UPDATE decisions SET salt = zeroblob(32) WHERE number = 3 RETURNING id"
    )
    assert audited(live.home, id) == "failed"
    assert dict(states(live.home, live.model_id))["decision-batch"] == "failed"


def test_the_batch_model_and_decisions_of_a_deleted_record_fail(live):
    home, uid = live.home, lookup.locate(live.home, "loans", ["L000500"])
    assert audited(home) == "verified"
    book.sql(home, "DELETE FROM records WHERE uid = ?", uid)
    assert audited(home, uid) == "failed"
    found = states(home, listing(home, "loans", 1)[0].decision_id)
    assert {("batch", "failed"), ("model", "tainted"), ("decision", "tainted")} <= set(found)


def test_a_step_has_one_state_on_every_page(live):
    home = live.home
    book.register(home, book.loans(200, seed=4, start=7000))
    validation = validate(home, live.model_id, Vintages(), "validator").validation_id
    assert audited(home) == "verified"
    uid = lookup.locate(home, "loans", ["L007001"])
    book.sql(home, "UPDATE records SET content = '{}' WHERE uid = ?", uid)
    assert state(home, uid) == "failed"  # Found by the page itself, with no audit.
    ids = [id for (id,) in book.sql(home, "SELECT id FROM manifests")]
    seen = {(step.id, step.state) for id in (uid, *ids) for step in steps(home, id)}
    assert len(seen) == len(dict(seen))
    assert [dict(seen)[id] for id in (validation, live.model_id)] == ["tainted", "verified"]


def test_a_failure_stands_until_an_audit_passes_over_its_subject(live, tmp_path, monkeypatch):
    monkeypatch.setattr(past_audits, "_KEPT", 2)
    with Home(tmp_path / "stranger") as stranger:
        other = checkpoint(stranger)
    home, uid = live.home, lookup.locate(live.home, "loans", ["L000500"])
    [(content,)] = book.sql(home, "SELECT content FROM records WHERE uid = ?", uid)
    book.sql(home, "UPDATE records SET content = '{}' WHERE uid = ?", uid)
    assert audited(home) == "failed"
    book.sql(home, "UPDATE records SET content = ? WHERE uid = ?", content, uid)
    past_audits.remember(home, Audit.unavailable(Unavailable("The node is down.")), "auditor")
    assert audited(home, checkpoints=[other]) == "failed"
    for number in range(501, 505):
        assert audited(home, lookup.locate(home, "loans", [f"L000{number}"])) == "verified"
    assert [state(home, id) for id in (uid, live.model_id)] == ["failed", "tainted"]
    assert audited(home) == "verified"
    assert state(home, uid) == "anchored"  # What the checkpoint showed still stands.
    assert audited(home, checkpoints=[checkpoint(home)]) == "verified"
    assert [state(home, id) for id in (uid, live.model_id)] == ["verified", "verified"]
    assert audited(home, keys=TrustedKeys(stranger.signer.public)) == "failed"
    assert (audited(home), state(home, uid)) == ("verified", "anchored")
    assert audited(home, keys=TrustedKeys(home.signer.public)) == "verified"
    assert state(home, uid) == "verified"


def test_a_failure_that_only_a_deeper_check_finds_outlives_a_shallow_pass(live, visit):
    honest = judged(live.home, SAFE)
    sealed = honest.sealed.model_copy(update={"values": RISKY})
    forged = forge(live.home, honest._replace(sealed=sealed))
    assert [audited(live.home, deep=deep) for deep in (True, False)] == ["failed", "verified"]
    assert state(live.home, forged) == "failed"
    assert "Earlier findings that still stand" in visit(live.home).get("/audit").text


def test_past_a_thousand_findings_each_batch_still_fails(trained, monkeypatch):
    for owner in (inspection, past_audits):
        monkeypatch.setattr(owner, "MAX_FINDINGS", 5)
    book.sql(trained.home, "UPDATE records SET content = '{}'")
    assert audited(trained.home) == "failed"
    assert states(trained.home, trained.model_id).count(("batch", "failed")) == 2


def test_verified_shows_its_date(live, visit, clock):
    audited(live.home)
    day = f"{now():%Y-%m-%d}"
    clock(days=40)
    page = visit(live.home).get(f"/lineage/{live.model_id}").text
    assert page.count("✓ Verified</text>") == page.count(f'class="date" x="10" y="88">{day}') > 0
