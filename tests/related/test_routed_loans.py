"""Monitoring and validation where a related table routes the applicants."""

import random

import pytest

from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.records.period import Vintages
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.validation.validations import validate
from support import book, related_book, service
from support.checks import audit

pytestmark = pytest.mark.usefixtures("nobody_anchors")


def test_loans_are_routed_by_their_rows_as_applicants_are(home):
    lender = related_book.lender(900)
    # In the order of their dates, the later loans would truly have longer histories.
    loans = random.Random(0).sample(lender.loans, len(lender.loans))
    old, new = loans[:600], loans[600:]
    book.register(home, old, roles=related_book.ROLES)
    related_book.add_rows(home, "earlier_loans", lender.earlier_loans)
    related_book.add_rows(home, "performance", lender.performance)
    model_id = book.train(home, bad_when=("performance.dpd>=60",), window=6)
    service.enrol(home)
    newcomers = {"name": "new", "when": "count(earlier_loans)=0", "cutoff": "0.3"}
    service.approve(home, model_id, segments=[newcomers])
    routed = [each.segment for each in service.decide(home, new)]
    book.register(home, new, roles=related_book.ROLES)
    counts = [routed.count("new"), routed.count(None)]
    watched = monitor(home, "loans").segments
    assert [each.decisions for each in watched] == counts
    assert [f.name for own in watched for f in own.features if f.level == "shifted"] == []
    tested = validate(home, model_id, Vintages(), "validator").segments
    assert [each.result.rows for each in tested] == counts
    anchor(home)
    result = audit(home)
    assert (result.findings, result.verdict) == ((), "verified")
