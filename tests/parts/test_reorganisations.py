"""A node's chain loses blocks that had passed for final, and a contract refuses what waited."""

from types import SimpleNamespace

import pytest

from scoretrail.ledger.admin import consortium
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Conflict, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure, portfolios
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book, service
from support.book import counts, loans, register
from support.checks import audit
from support.parts import impatient


def sent(home):
    return [each for [each] in book.sql(home, "SELECT signed FROM settled ORDER BY number")]


def mine(anvil, transactions):
    for transaction in transactions:
        anvil("eth_sendRawTransaction", f"0x{transaction.hex()}")


def undo(anvil, before):
    anvil("evm_revert", before)
    anvil("anvil_mine", 3)


def join(owner, member):
    invitation = consortium.invite(owner, consortium.status(member).address, "admin")
    consortium.attach(member, invitation.model_dump_json().encode())


def revise(owner):
    register(owner, [row | {"branch": "north"} for row in loans(1, start=900)], add_columns=True)


def records(home):
    result = audit(home)
    assert result.verdict == "verified", result.findings
    return result.checked.get("record", 0)


@pytest.fixture
def pair(open_home, anvil):
    owner, member = open_home(node=anvil), open_home(node=anvil, deploy=False)
    register(owner, loans(2))
    join(owner, member)
    return owner, member


@pytest.mark.parametrize("mined_again", [False, True])
def test_a_reorganisation_of_blocks_that_passed_for_final_loses_nothing(
    open_home, anvil, mined_again
):
    home = open_home(node=anvil)
    register(home, loans(2))
    before = anvil("evm_snapshot")
    register(home, loans(5))
    register(home, [loans(1)[0] | {"income": "1"}], amend=True)
    undo(anvil, before)
    mine(anvil, sent(home)[-2:] * mined_again)
    stale = audit(home)
    assert stale.verdict == "failed"
    assert "`scoretrail relay` mends" in stale.findings[0].message
    assert counts(register(home, loans(6)[1:])) == (1, 4, 0, 0)
    result = audit(home)
    assert (result.verdict, result.checked["record"], result.checked["batch"]) == ("verified", 7, 3)


@pytest.mark.parametrize("postgres_too", [False, True])
def test_a_model_its_approval_and_its_decisions_move_to_other_blocks(
    open_home, anvil, postgres_too
):
    home = open_home(node=anvil, postgres=postgres_too)
    before = anvil("evm_snapshot")
    register(home, loans(400))
    service.enrol(home)
    service.approve(home, model_id := book.train(home))
    service.decide(home, loans(2))
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000001"]]), "lender")
    undo(anvil, before)
    anchor(home)
    assert service.decide(home, loans(1))[0].model_id == model_id
    anchor(home)
    result = audit(home, None, Rescorer(), deep=True)
    assert (result.verdict, result.checked["rescored"]) == ("verified", 2)


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_rotation_is_signed_again_and_what_overtook_it_is_sent_again(open_home, anvil, overtaken):
    home = open_home(node=anvil)
    register(home, loans(1))
    with pytest.raises(Unavailable, match="Fund it") as refusal:
        rotate(home, "admin")
    anvil.fund(str(refusal.value).split()[2])
    before = anvil("evm_snapshot")
    rotate(home, "admin")
    register(home, loans(3))
    register(home, loans(5))
    undo(anvil, before)
    mine(anvil, sent(home)[-2:] * overtaken)
    with impatient(home, wait_seconds=60, replace_seconds=0.001) as late:
        assert counts(register(late, loans(6))) == (1, 5, 0, 0)
    assert records(home) == 6


def test_a_member_waits_for_the_owners_transactions_and_attaches_again(open_home, anvil):
    owner, member = open_home(node=anvil), open_home(node=anvil, deploy=False)
    before = anvil("evm_snapshot")
    register(owner, loans(2))
    join(owner, member)
    register(member, loans(3, start=2))
    register(member, loans(3, start=5))
    undo(anvil, before)
    with pytest.raises(Unavailable, match=r"undid the batch.*other installations"):
        anchor(member)
    assert portfolios.show(member, "loans").pending == 6
    anchor(owner)
    anchor(member)
    assert "`scoretrail chain attach` mends" in audit(member).findings[0].message
    join(owner, member)
    assert (records(owner), records(member)) == (2, 6)


def test_a_refused_batch_is_not_sent_again_when_it_would_succeed(pair, anvil):
    owner, member = pair
    before = anvil("evm_snapshot")
    revise(owner)
    with pytest.raises(Conflict, match="revised its schema"):
        register(member, loans(3, start=2))
    undo(anvil, before)
    anchor(member)
    assert records(member) == 0
    assert register(member, loans(3, start=2)).registered == records(member) == 3


def test_a_backup_that_ends_with_a_refusal_takes_new_work(pair, cli, tmp_path):
    owner, member = pair
    revise(owner)
    with pytest.raises(Conflict, match="revised its schema"):
        register(member, loans(3, start=2))
    cli(member, "backup", "--out", "saved.zip")
    cli(SimpleNamespace(path=tmp_path / "new", backends=member.backends), "restore", "saved.zip")
    with Home(tmp_path / "new", member.backends) as restored:
        join(owner, restored)
        rows = [row | {"branch": "south"} for row in loans(3, start=2)]
        assert register(restored, rows).registered == records(restored) == 3


def test_duplicates_of_pending_records_are_not_acknowledged_if_those_are_refused(pair, anvil):
    owner, member = pair
    revise(owner)
    anvil("anvil_mine", 9)
    with impatient(member, confirmations=9) as slow, pytest.raises(Unavailable, match="pending"):
        register(slow, loans(3, start=2))
    with pytest.raises(Conflict, match="revised its schema"):
        register(member, loans(3, start=2))
