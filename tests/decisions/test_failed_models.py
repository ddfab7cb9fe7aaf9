"""What has failed a check is neither used nor shown as sound."""

import pytest

from scoretrail.ledger.admin.health import require_ready
from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.decisions import listing, log, reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Conflict, Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.decisions import decision_id
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.queries.lookup import locate
from scoretrail.ledger.records import erasure
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.pipeline.services import auditing, catalogue
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from support import book, service
from support.forgery import SAFE

EDIT = "UPDATE records SET content = replace(content, ?, ?) WHERE uid = ?"


def running(home):
    """Decides as a server does that has loaded the model."""
    server = DecisionService(home)
    service.decide(home, [SAFE], decision_service=server)
    return lambda: service.decide(home, [SAFE], decision_service=server)


def test_a_failure_in_its_lineage_stops_a_model_until_an_audit_passes(live):
    home, model = live.home, live.model_id
    decide, uid = running(home), locate(home, "loans", ["L000007"])
    anchor(home)
    book.sql(home, EDIT, "income", "incoma", uid)
    assert auditing.audit(home, "auditor").audit.verdict == "failed"
    with pytest.raises(Conflict, match="record-altered"):
        decide()
    with pytest.raises(Unavailable, match="suspended"):
        require_ready(home)
    assert "has failed a check" in catalogue.model(home, model).cautions[0]
    for use in (
        lambda: export_model(home, model, "sql", "modeller"),
        lambda: Predictor.open(home, model),
        lambda: recalibrate(home, model, RecalibrationRequest(rate="0.1"), "modeller"),
        lambda: service.approve(home, model),
    ):
        with pytest.raises(IntegrityFailure, match="--despite-failures"):
            use()
    book.sql(home, EDIT, "incoma", "income", uid)
    assert reviews.live(home, "loans").state == "suspended"
    assert auditing.audit(home, "auditor").audit.verdict == "verified"
    assert decide()
    require_ready(home)


def test_a_validator_lets_it_go_on_for_the_findings_that_they_saw(live):
    home, decide = live.home, running(live.home)
    anchor(home)
    for key in ("L000007", "L000008"):
        book.sql(home, EDIT, "income", "incoma", uid := locate(home, "loans", [key]))
        auditing.audit(home, "auditor")
        with pytest.raises(Conflict):
            decide()
        assert (
            f"record-altered {uid}"
            in service.approve(home, live.model_id, despite=True).policy.despite
        )
        assert decide()
        assert export_model(home, live.model_id, "sql", "modeller")
        anchor(home)


def test_no_other_failure_stops_it(live):
    home, decide = live.home, running(live.home)
    anchor(home)
    book.register(home, book.loans(5, start=9000))
    book.sql(home, EDIT, "income", "incoma", locate(home, "loans", ["L009001"]))
    assert auditing.audit(home, "auditor").audit.verdict == "failed"
    past_audits.remember(home, Audit.stopped([Finding.of("checkpoint-fork", "block 3", "")]), "x")
    past_audits.remember(home, Audit.unavailable(Unavailable("Down.")), "x")
    assert decide()
    require_ready(home)


@pytest.mark.parametrize("field", ["file", "baseline"])
def test_a_loaded_model_stops_while_its_file_is_altered(live, field):
    decide, path = running(live.home), book.artefact(live.home, live.model_id, field)
    kept = path.read_bytes()
    path.write_bytes(kept + b" ")
    with pytest.raises(Conflict, match="not the one that was committed"):
        decide()
    with pytest.raises(Unavailable):
        require_ready(live.home)
    path.write_bytes(kept)
    assert decide()


def test_a_pass_no_longer_holds_once_its_subject_has_failed(live):
    home = live.home
    auditing.audit(home, "auditor")
    assert [each.overtaken for each in past_audits.recent(home)] == [False]
    finding = Finding.of("reproduction-mismatch", live.model_id, "It differs.")
    past_audits.remember_reproduction(home, live.model_id, [finding])
    assert [each.overtaken for each in past_audits.recent(home)] == [True]
    assert "reproduction-mismatch" in str(auditing.audit(home, "auditor").audit.limits)
    assert [each.overtaken for each in past_audits.recent(home)] == [True]


def rewritten(home, made):
    [(body,)] = book.sql(home, "SELECT body FROM decisions WHERE id = ?", made.decision_id)
    body = body.replace(f'"grade":"{made.grade}"', '"grade":"A"')
    change = "UPDATE decisions SET body = ?, id = ? WHERE id = ?"
    book.sql(home, change, body, id := decision_id(body.encode()), made.decision_id)
    return id


def emptied(home, made):
    change = "UPDATE decisions SET salt = NULL, sealed = NULL, uid = NULL WHERE id = ?"
    book.sql(home, change, made.decision_id)
    return made.decision_id


def passed_off_as_erased(home, made):
    other = listing.listing(home, "loans", 100)[-1].decision_id
    erasure.erase(home, "loans", erasure.ErasureRequest(decisions=[other]), "lender")
    marked = "UPDATE decisions SET erasure = (SELECT max(erasure) FROM decisions) WHERE id = ?"
    book.sql(home, marked, emptied(home, made))
    return made.decision_id


def deleted(home, made):
    book.sql(home, "DELETE FROM decisions WHERE id = ?", made.decision_id)


@pytest.mark.parametrize("is_anchored", [True, False])
@pytest.mark.parametrize("damage", [rewritten, emptied, passed_off_as_erased, deleted])
def test_a_damaged_referral_shows_as_damaged_and_cannot_be_settled(live, damage, is_anchored):
    home = live.home
    made = service.decide(home, book.loans(60, seed=2, start=7000))
    referral = next(each for each in made if each.decision == "refer")
    if is_anchored:
        anchor(home)
    id = damage(home, referral)
    lists = [listing.referrals(home, "loans", 200)] + [
        listing.with_damaged(home, "loans", 200, wanted=listing.DecisionFilter(decision=outcome))
        for outcome in (None, "refer")
    ]
    for shown in lists:
        assert [d.number for d in shown if isinstance(d, listing.Damaged)] == [referral.number]
    assert len(lists[1]) == 100
    if id:
        with pytest.raises(IntegrityFailure):
            log.show(home, id)
        with pytest.raises(IntegrityFailure):
            lineage(home, id)
        with pytest.raises(IntegrityFailure):
            log.override(home, id, log.Override(decision="approve", reason="x"), "validator")


@pytest.mark.parametrize("is_marked", [False, True])
def test_an_emptied_record_does_not_pass_for_erased(trained, is_marked):
    home, uid = trained.home, locate(trained.home, "loans", ["L000007"])
    erased = erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000008"]]), "lender")
    mark = "(SELECT max(erasure) FROM records)" if is_marked else "NULL"
    book.sql(
        home, f"UPDATE records SET salt = NULL, content = NULL, erasure = {mark} WHERE uid = ?", uid
    )
    with pytest.raises(IntegrityFailure, match="record-destroyed"):
        lookup.show(home, uid)
    assert lookup.show(home, erased.uids[0]).state == "erased"


def test_an_erased_decision_keeps_no_pd(live):
    home = live.home
    [made] = service.decide(home, [SAFE | {"loan_id": "X1", "income": "41234"}])
    log.override(home, made.decision_id, log.Override(decision="refer", reason="x"), "validator")
    assert log.show(home, made.decision_id).overridden_by[0].pd == made.pd
    ids = [each.decision_id for each in listing.listing(home, "loans", 100)]
    erasure.erase(home, "loans", erasure.ErasureRequest(decisions=ids), "lender")
    gone = log.show(home, made.decision_id)
    assert (gone.pd, gone.score, gone.grade) == (None, None, made.grade)
    assert not book.files_holding(home, b'"pd":' + repr(made.pd).encode())
    assert auditing.audit(home, "auditor").audit.verdict == "verified"
    assert monitor(home, "loans").months[0].mean_pd is None


def test_a_recalibration_used_the_version_of_a_record_that_its_parent_did(trained):
    home = trained.home
    book.register(home, [trained.loans[0] | {"accounts": "77"}], amend=True)
    book.register(home, [trained.loans[1] | {"status": "current"}], amend=True, reopen=True)
    book.register(home, book.loans(200, seed=4, start=9000))
    child = recalibrate(home, trained.model_id, RecalibrationRequest(), "modeller")
    both = {trained.model_id: 1, child: 1}
    for key, used in {"L000000": both, "L000001": both, "L009000": {child: 1}}.items():
        line = lineage(home, locate(home, "loans", [key]))
        assert {id: line.version_used(id) for id in line.models} == used
