"""A wrong clock gets the right answer, or a message that names the clock."""

import datetime

import pytest

from scoretrail.ledger.chain import machine
from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import exports
from scoretrail.ledger.records.period import Period
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book, service
from support.checks import audit
from support.forgery import SAFE, every_check, forge, judged


def write_with(clock, home, number=9000, **offset):
    clock(**offset)
    book.register(home, book.loans(1, start=number))
    clock()


def exported(home, as_of):
    return len(exports.export(home, "loans", Period(as_of=as_of), "auditor").snapshot.records)


def test_approval_after_one_write_with_the_clock_two_years_ahead(trained, clock):
    home = trained.home
    write_with(clock, home, days=730)
    service.enrol(home)
    service.approve(home, trained.model_id)
    [made] = service.decide(home, [SAFE])
    anchor(home)
    assert every_check(home, made.decision_id) == ("verified",)
    result = audit(home, None, Rescorer(), deep=True)
    assert result.verdict == "verified"
    assert any("clock went back" in limit for limit in result.limits)


def test_approval_on_a_chain_that_was_started_with_the_clock_ahead(clock, tmp_path):
    clock(days=730)
    with Home(tmp_path / "home") as home:
        book.register(home, book.loans(400))
        clock()
        service.enrol(home)
        with pytest.raises(Conflict, match="the chain's clock already reads"):
            service.approve(home, book.train(home))


def test_approval_on_a_node_whose_clock_is_ahead(open_home, anvil):
    home = open_home(node=anvil)
    book.register(home, book.loans(400))
    model = book.train(home)
    anvil("evm_increaseTime", 730 * 86400)
    service.enrol(home)
    with pytest.raises(Conflict, match="the chain's clock already reads"):
        service.approve(home, model)
    service.approve(home, model, expires="2200-01-01")
    with pytest.raises(Conflict, match=r"The clock reads .*, but the model went live only at"):
        service.decide(home, [SAFE])


def test_the_present_after_one_write_with_the_clock_a_day_ahead(live, clock):
    home = live.home
    write_with(clock, home, days=1)
    with pytest.raises(Conflict, match="A clock is or was wrong"):
        exported(home, now().isoformat())
    assert reviews.live(home, "loans", now().isoformat()).model_id == live.model_id
    reviews.retire(home, live.model_id, "", "validator")
    assert reviews.live(home, "loans", now().isoformat()).model_id is None
    assert exported(home, now().isoformat()) == 601


def test_a_past_moment_that_a_wrong_clock_leaves_in_doubt(live, clock):
    home, block = live.home, live.home.chain.head()[0]
    write_with(clock, home, days=1)
    reviews.retire(home, live.model_id, "", "validator")
    noon, after = (now() + datetime.timedelta(hours=hours) for hours in (12, 25))
    clock(days=5)
    with pytest.raises(Conflict, match="A clock is or was wrong"):
        exported(home, noon.isoformat())
    assert exported(home, after.isoformat()) == 601
    assert reviews.live(home, "loans", f"block:{block}").model_id == live.model_id


@pytest.mark.parametrize("hours", [24, -1, -90_000])
def test_deciding_with_a_wrong_clock_is_refused_or_audits_well(live, clock, hours):
    home = live.home
    clock(days=10, hours=hours)
    if hours < -240:
        first = listing(home, "loans", 1)[0]
        other = log.Override(
            decision="refer" if first.decision != "refer" else "approve", reason="x"
        )
        with pytest.raises(Conflict, match="The clock reads"):
            service.decide(home, [SAFE])
        with pytest.raises(Conflict, match="The clock reads"):
            log.override(home, first.decision_id, other, "local:decider")
        book.register(home, book.loans(1, start=9000))
    for offset in (0, hours, 0):
        clock(days=10, hours=max(offset, -1))
        service.decide(home, [SAFE])
        anchor(home)
    assert audit(home, None, Rescorer(), deep=True).verdict == "verified"


def test_a_write_dated_past_the_expiry_suspends_the_model_until_it_is_approved_again(live, clock):
    write_with(clock, live.home, days=730)
    assert reviews.live(live.home, "loans").state == "suspended"
    with pytest.raises(Conflict, match=r"The clock reads .* after the approval's expiry"):
        service.decide(live.home, [SAFE])
    service.approve(live.home, live.model_id)
    service.decide(live.home, [SAFE])
    anchor(live.home)
    assert audit(live.home).verdict == "verified"


def test_a_chain_of_format_1_that_stood_still_is_no_failure(trained, clock, monkeypatch):
    home = trained.home
    monkeypatch.setattr(machine, "block_time", lambda clock, _, parent: max(clock, parent))
    write_with(clock, home, days=1)
    service.enrol(home)
    service.approve(home, trained.model_id)
    made = forge(home, judged(home, SAFE))
    assert every_check(home, made) == ("incomplete", "time-unproved")
