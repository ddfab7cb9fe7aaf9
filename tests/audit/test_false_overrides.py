"""Overrides, erasures and flags that an operator writes through the product's own log."""

import datetime

import pytest

from scoretrail.ledger.audit import bundles
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.formats.decisions import DecisionErasure, Sealed
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.store import decisions, outbox
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book, service
from support.book import found
from support.checks import audit, verify
from support.forgery import RISKY, SAFE, every_check, forge, judged

pytestmark = pytest.mark.usefixtures("log_never_trails")


def override_of(home, id, uid=None, **changes):
    sealed = Sealed(uid=uid, values={}, reasons=(), flags={}, note="Guarantor")
    return judged(home, RISKY)._replace(decision="approve", overrides=id, sealed=sealed, **changes)


def test_an_override_that_is_only_in_the_database(live):
    home, id = live.home, forge(live.home, judged(live.home, RISKY))
    with home.database.writing() as db:
        [made] = log.append(
            db, home.pseudonyms.portfolio("loans"), [override_of(home, id)], "validator"
        )
    book.sql(home, "UPDATE decision_counts SET issued = issued - 1")
    assert found(audit(home, id)) == {("decision-unregistered", made.decision_id)}


def test_an_override_that_its_batch_does_not_list(live, monkeypatch):
    id = forge(live.home, judged(live.home, RISKY))
    monkeypatch.setattr(decisions, "overridden", lambda *_: ())
    forge(live.home, override_of(live.home, id))
    assert {code for code, _ in found(audit(live.home, id))} == {"batch-altered"}


def test_an_override_under_another_applicant(live):
    id = forge(live.home, judged(live.home, RISKY))
    forged = forge(live.home, override_of(live.home, id, uid="ab" * 32))
    assert found(audit(live.home, id)) == {("decision-unapproved", forged)}
    kept = checkpoint(live.home)
    with live.home.database.reading() as db:
        bundle = bundles._pack(live.home, db, id, kept, None)
    assert found(verify(bundle, kept)) == {("decision-unapproved", forged)}


def test_an_override_dated_before_its_decision_in_small_steps(live, clock):
    clock(hours=1)
    id, step = forge(live.home, judged(live.home, RISKY)), datetime.timedelta(seconds=250)
    forge(live.home, judged(live.home, SAFE), now() - step)
    forged = forge(live.home, override_of(live.home, id), now() - 2 * step)
    assert found(audit(live.home)) == {("decision-misdated", forged)}


def test_an_honest_override_is_counted_once_and_its_neighbours_not_at_all(live):
    home = live.home
    made, *_ = service.decide(home, [RISKY, SAFE, SAFE])
    override = log.override(
        home, made.decision_id, log.Override(decision="approve", reason="x"), "local:y"
    )
    anchor(home)
    for id in (made.decision_id, override.decision_id):
        result = audit(home, id, Rescorer())
        assert [result.checked[kind] for kind in ("decision", "override", "rescored")] == [2, 1, 1]


@pytest.mark.parametrize("lie", ["kept", "portfolio", "decision"])
def test_an_erasure_of_decisions_that_erased_nothing(live, lie):
    home, real = live.home, listing(live.home, "loans", 1)[0].decision_id
    portfolio_id = "11" * 32 if lie == "portfolio" else home.pseudonyms.portfolio("loans")
    with home.writing() as db:
        mark = DecisionErasure(portfolio_id=portfolio_id, by="x", size=1, reason="x")
        id = outbox.enqueue(db, mark, ["22" * 32 if lie == "decision" else real]).id
    expected = ("erasure-unfulfilled", real) if lie == "kept" else ("link-broken", id)
    assert found(audit(home)) == found(audit(home, id)) == {expected}


def test_flags_that_the_inputs_contradict_turn_no_approval_into_a_referral(live):
    honest = judged(live.home, SAFE)
    sealed = honest.sealed.model_copy(
        update={"flags": dict.fromkeys(honest.sealed.values.keys() - {"accounts"}, "missing")}
    )
    forged = forge(live.home, honest._replace(decision="refer", sealed=sealed))
    assert every_check(live.home, forged) == ("failed", "decision-mismatch")
