"""Listing the decisions up to a moment."""

import pytest

from scoretrail.ledger.admin.repair import repair
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import DecisionFilter, listing, with_damaged
from scoretrail.ledger.formats.decisions import StoredDecision
from support import book, service
from support.checks import audit

pytestmark = pytest.mark.usefixtures("nobody_anchors")


def numbers(home, until, limit=1000):
    wanted = DecisionFilter(until=until.isoformat())
    return [each.number for each in with_damaged(home, "loans", limit, wanted=wanted)]


def test_newer_decisions_are_not_read(live, monkeypatch):
    [newest] = listing(live.home, "loans", 1)
    service.decide(live.home, book.loans(600, start=9000))
    parse, read = StoredDecision.parse, set()
    monkeypatch.setattr(StoredDecision, "parse", lambda row: read.add(row.number) or parse(row))
    assert numbers(live.home, newest.time, 3) == [40, 39, 38]
    assert len(read) < 15


def test_a_clock_that_went_back_hides_no_decision(live, clock):
    home = live.home
    for place, seconds in enumerate([20, 40, 10, 30, 30, 5, 50]):
        clock(seconds=seconds)
        service.decide(home, book.loans(2, start=9000 + 2 * place))
    anchor(home)
    every = listing(home, "loans", 1000)
    for until in {each.time for each in every}:
        assert numbers(home, until) == [each.number for each in every if each.time <= until]
    kept = book.sql(home, "SELECT * FROM decision_setbacks ORDER BY number")
    assert [number for _, number, _ in kept] == [45, 51]
    book.sql(home, "DELETE FROM decision_setbacks WHERE number = 51")
    assert [(f.code, f.subject) for f in audit(home).findings] == [
        ("index-altered", "decision_setbacks")
    ]
    repair(home, "operator")
    assert book.sql(home, "SELECT * FROM decision_setbacks ORDER BY number") == kept


def test_a_decision_that_is_dated_later_by_an_edit_hides_none(live):
    [newest] = listing(live.home, "loans", 1)
    book.sql(
        live.home,
        """UPDATE decision_rows SET body = replace(body, '"time":"2', '"time":"3')
        WHERE number > 10""",
    )
    assert numbers(live.home, newest.time) == list(range(40, 0, -1))
