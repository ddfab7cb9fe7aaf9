"""Indexes are derived again, other tables are sealed, and an operator has a way on from both."""

import threading

import pytest

from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.admin.repair import repair
from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.decisions import listing, log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure
from support import book, service, used
from support.book import found, sql
from support.checks import audit

pytestmark = pytest.mark.usefixtures("log_never_trails")

END = 2**32
APPLICANT = erasure.ErasureRequest(keys=[["L007000"]])


def test_each_altered_index_is_named_and_derived_again(used_home, cli):
    home, referrals = used_home, listing.open_referrals(used_home)
    for table in ("referrals", "decision_buckets", "applications", "mentions"):
        sql(home, f"DELETE FROM {table}")
    sql(home, "UPDATE tallies SET size = size + 1")
    sql(home, "UPDATE decision_secrets SET previous = NULL")
    sql(home, "UPDATE decision_rows SET voucher = NULL WHERE number = 2")
    sql(home, "UPDATE leaves SET portfolio_id = '' WHERE kind = 'erasure'")
    shared = {"referrals", "decision_buckets", "tallies", "decisions", "mentions", "leaves"}
    assert found(audit(home, "loans")) == {("index-altered", table) for table in shared}
    assert {table for _, table in found(audit(home))} == {*shared, "applications"}
    assert set(cli(home, "repair")["rebuilt"]) == {*shared, "applications"}
    assert (audit(home).verdict, listing.open_referrals(home)) == ("verified", referrals)
    assert "No index is altered" in cli(home, "repair", text=True)
    assert erasure.erase(home, "loans", APPLICANT, "lender").decisions == 3


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM decision_buckets",
        f"UPDATE decision_buckets SET slot = {END}",
        f"UPDATE decision_secrets SET previous = {END}",
    ],
)
def test_an_erasure_does_not_pass_over_what_the_index_hides(used_home, edit):
    sql(used_home, edit)
    with pytest.raises(IntegrityFailure, match=r"index-altered decision_buckets.*erase again"):
        erasure.erase(used_home, "loans", APPLICANT, "lender")
    repair(used_home, "admin")
    erasure.erase(used_home, "loans", APPLICANT, "lender")
    assert not book.files_holding(used_home, b"L007000")


def test_an_honest_write_does_not_launder_an_edit_and_accepting_it_is_recorded(used_home, cli):
    home = used_home
    sql(home, "DELETE FROM failures")
    sql(home, "UPDATE users SET role = 'admin' WHERE name = 'clerk'")
    users.revoke(home, "clerk", "admin")
    past_audits.remember_failures(home, [Finding.of("record-altered", "e" * 64, "It differs.")])
    assert found(audit(home)) == {("table-altered", "failures"), ("table-altered", "users")}
    assert cli(home, "repair", code=1)["altered"] == ["failures", "users"]
    assert "--reason" in cli(home, "repair", "--accept", "users", code=2)["error"]
    wrong = cli(home, "repair", "--accept", "jobs", "--reason", "A slip.", code=2)
    assert "failures, users" in wrong["error"]
    cli(home, "repair", "--accept", "users", "--reason", "Checked by hand.", code=1)
    assert found(audit(home)) == {("table-altered", "failures")}
    cli(home, "repair", "--accept", "failures", "--reason", "A script emptied it.")
    assert cli(home, "audit")["limits"][-1].endswith("failures: A script emptied it.")
    assert len(cli(home, "activity", "--action", "accept-table")["items"]) == 2


def test_a_deleted_seal_is_not_set_again_until_that_is_accepted(used_home):
    sql(used_home, "DELETE FROM seal")
    with Home(used_home.path) as home:
        users.add(home, "another", "decider")
        assert found(audit(home)) == {("table-altered", "seal")}
        repair(home, "admin", ["seal"], "It was lost.")
        assert audit(home).verdict == "verified"


def test_a_session_cannot_be_prolonged(used_home, used_template):
    cookie = sessions.start(used_home, used_template.token)
    assert sessions.user_of(used_home, cookie).name == "clerk"
    sql(used_home, "UPDATE sessions SET expires = expires + 1")
    assert sessions.user_of(used_home, cookie) is None


def test_no_table_seems_altered_while_others_write(used_home):
    home = used_home

    def write():
        for n in range(4):
            [made] = service.decide(home, book.loans(1, start=8000 + n), f"key {n}")
            other = "approve" if made.decision == "refer" else "refer"
            log.override(home, made.decision_id, log.Override(decision=other, reason="x"), "clerk")
            book.register(home, [used.keyless()[0] | {"income": str(n)}], "keyless", used.KEYLESS)
            users.add(home, f"user{n}", "decider")
            anchor(home)

    (writer := threading.Thread(target=write)).start()
    codes = set()
    while writer.is_alive():
        codes |= {code for code, _ in found(audit(home))}
    assert codes <= {"pending"}
    assert (audit(home).verdict, len(users.listing(home))) == ("verified", 7)
