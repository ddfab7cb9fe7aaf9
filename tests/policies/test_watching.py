"""Monitoring, validation, comparisons, exports and lineage under a whole policy."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from scoretrail.api import Client
from scoretrail.ledger.activity.items import Filter
from scoretrail.ledger.activity.listing import listing
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.queries.impact import impact
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.records import erasure, portfolios
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.committee.comparison import compare
from scoretrail.pipeline.services.committee.cutoffs import cutoffs
from scoretrail.pipeline.services.committee.figures import ComparisonRequest
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.monitoring import page
from scoretrail.pipeline.services.monitoring.monitor import monitor
from scoretrail.pipeline.services.validation import division
from scoretrail.pipeline.services.validation.validations import validate
from support import book, policy_book, service
from support.checks import audit
from support.policy_book import RETURNING, SAFE

pytestmark = pytest.mark.usefixtures("nobody_anchors")

LATER = policy_book.loans(2400, seed=5, start=10_000)
INDEBTED = {"name": "indebted", "when": ["debt_ratio>0.9"], "decision": "decline", "reason": "Debt"}
LARGE = {"name": "large", "when": ["amount>=20000"], "cutoff": "0.4"}
"""It shares the main model, and splits on one of that model's strongest inputs."""


def segment_of(row):
    if row["earlier_loans"] != "0":
        return "returning"
    return "large" if int(row["amount"]) >= 20000 else None


def approve_three(lender):
    rules = [INDEBTED, policy_book.STRETCHED]
    return lender.approve(
        rules=rules, segments=[lender.segment, LARGE], counter_offer="none", requested="amount"
    )


def erase(home, key):
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key]]), "lender")


def test_only_the_segment_that_has_shifted_warns(lender):
    approve_three(lender)
    rows = LATER[:1500]
    made = lender.decide(*rows, SAFE | {"income": None})
    book.register(lender.home, rows)
    result = monitor(lender.home, "loans")
    assert result.alerts == ()
    assert {s.level for each in result.segments for s in (each.score, *each.features)} == {"stable"}
    assert [(each.name, each.model_id, each.cutoff) for each in result.segments] == [
        ("returning", lender.returning, 0.25),
        ("large", lender.main, 0.4),
        (None, lender.main, 0.2),
    ]
    for each in result.segments[:2]:
        own = [(r, m) for r, m in zip(rows, made, strict=False) if segment_of(r) == each.name]
        judged = [(r["status"] == "default", m.pd) for r, m in own if float(r["debt_ratio"]) <= 0.9]
        assert (each.decisions, each.outcomes) == (len(own), len(judged))
        assert each.rates["approve"] == np.mean([m.decision == "approve" for _, m in own])
        assert each.performance.auc == pytest.approx(roc_auc_score(*zip(*judged, strict=True)))
    indebted = [float(r["debt_ratio"]) > 0.9 for r in rows]
    stretched = [int(r["amount"]) > int(r["income"]) / 2 for r in rows]
    first = sum(s and not i for i, s in zip(indebted, stretched, strict=True))
    assert [(r.hits, r.blanks) for r in result.rules] == [(sum(indebted), 0), (sum(stretched), 1)]
    assert result.rules[0].decided == result.knocked_out == sum(indebted)
    assert result.rules[1].decided - first in (0, 1)  # A blank decides unless the PD declines.
    assert result.above_limit == sum("above the limit" in str(m.reasons) for m in made) > 0

    poorer = [
        r | {"income": str(int(r["income"]) // 2)}
        for r in LATER[1500:]
        if segment_of(r) == "returning"
    ]
    lender.decide(*poorer)
    result = monitor(lender.home, "loans")
    assert [bool(each.alerts) for each in result.segments] == [True, False, False]
    assert any(each.startswith("Segment returning: income has shifted") for each in result.alerts)
    assert "Segment large · Stability" in page.render(result)
    [own] = monitor(lender.home, "loans", lender.returning).segments
    assert own == result.segments[0]
    in_runs = monitor(lender.home, "loans", fewest=20).segments
    assert [s.decisions for s in in_runs] == [s.decisions // 20 * 20 for s in result.segments]
    assert monitor(lender.home, "loans", last=7).decisions == 7


def test_a_blank_that_declines_leaves_both_sides_unless_nobody_was_asked(home):
    def blanked(rows):
        return [row | {"income": None} if n % 3 == 0 else row for n, row in enumerate(rows)]

    book.register(home, blanked(policy_book.loans(900)))
    model = book.train(home)
    service.enrol(home)
    service.approve(home, model, cutoff="0.2")
    service.decide(home, blanked(LATER[:30]))
    portfolios.revise(home, "loans", None, Roles(), "lender", {"alerts": "number"})
    rule = {"decision": "refer", "reason": "Check", "if_blank": "decline"}
    rules = [rule | {"name": when, "when": [when]} for when in ("income<1", "alerts>0")]
    service.approve(home, model, rules=rules)
    service.decide(
        home, [row | {"alerts": "0"} for row in LATER[30:400]] + [SAFE | {"alerts": None}]
    )
    result = monitor(home, "loans")
    assert (result.knocked_out, result.alerts) == (11, ())
    assert not any("held against all" in each for each in result.cautions)
    book.register(home, blanked(LATER[:600]))
    tested = validate(home, model, Vintages(), "validator")
    assert (tested.rows, tested.headline.knocked_out) == (400, 200)


@pytest.mark.parametrize("if_retired", ["refer", "next"])
def test_retired_erased_and_earlier_decisions_count_for_no_other_model(lender, if_retired):
    home = lender.home
    service.approve(home, lender.main, cutoff="0.2")
    lender.decide(SAFE, RETURNING)
    lender.approve(segments=[lender.segment | {"if_retired": if_retired}])
    lender.decide(SAFE, RETURNING, RETURNING | {"loan_id": "X1", "income": "51000"})
    erase(home, "X1")
    reviews.retire(home, lender.returning, "Drifted", "validator")
    lender.decide(RETURNING, RETURNING, SAFE)
    result = monitor(home, "loans")
    assert (result.decisions, result.erased) == (6, 1)
    assert [(s.decisions, s.while_retired, s.latest) for s in result.segments] == [
        (3, 2, 1),
        (2, 0, 2),
    ]
    assert "is retired" in result.alerts[0]
    assert "Another 2 decisions were made under policies with other segments" in result.cautions[-1]
    assert monitor(home, "loans", until="2020-01-01").segments == ()


def test_a_better_shadow_shows_as_better_on_real_applicants(lender):
    home = lender.home
    lender.approve(
        segments=[], offers={}, counter_offer="none", cutoff="0.5", rules=[policy_book.BANKRUPT]
    )
    unsent = {name: value for name, value in SAFE.items() if name != "enquiries"}
    made = lender.decide(*LATER) + lender.decide(unsent)
    before = compare(home, lender.main, lender.shadow)
    assert (before.source, before.shadow.booked, before.shadow.without_pd) == ("test-rows", None, 1)
    passing = [r["bankruptcies"] == "0" for r in LATER]
    live = [ok and m.pd < 0.5 for ok, m in zip(passing, made, strict=False)]
    book.register(home, [r for r, ok in zip(LATER, live, strict=True) if ok])

    with Client(home.path) as client:
        pds = client.model(lender.shadow).predict(LATER).to_numpy()
        found = client.model(lender.main).compare(lender.shadow, shadow_cutoff="30%").shadow
        [same_rate] = client.monitor("loans").figures.shadows
    live, shadow = np.array(live), np.array(passing) & (pds < 0.3)
    assert [each.rows for each in found.swap_set] == [
        each.sum() for each in (live & shadow, live & ~shadow, ~live & shadow, ~live & ~shadow)
    ]
    bad = np.array([r["status"] == "default" for r in LATER])
    assert found.booked.shadow_auc == pytest.approx(roc_auc_score(bad[live], pds[live]))
    assert same_rate.swap_set[1].rows == pytest.approx(same_rate.swap_set[2].rows, abs=2)
    assert same_rate.swap_set[2].outcomes == 0
    assert same_rate.tests[0][0] == "Booked, not knocked out"
    assert same_rate.finding.endswith("It also does among those that both would approve.")
    assert compare(home, lender.shadow, lender.main).shadow == same_rate
    with pytest.raises(BadInput, match="Neither model has been a shadow"):
        compare(home, lender.main, lender.returning, ComparisonRequest(shadow_cutoff="0.2"))


def test_a_shadow_is_compared_although_the_models_share_no_test_rows(lender):
    other = book.train(lender.home, where=("earlier_loans=0",))
    lender.approve(shadow=[other])
    lender.decide(RETURNING, SAFE)
    result = compare(lender.home, lender.returning, other)
    assert (result.source, result.auc) == ("decisions", None)
    assert (result.shadow.decisions, result.shadow.without_pd) == (1, 1)


def test_validation_goes_by_segment_and_is_derived_again(lender, monkeypatch):
    home, rows = lender.home, LATER[:1200]
    approve_three(lender)
    book.register(home, rows)
    whole = validate(home, lender.main, Vintages(), "validator")
    kept = [segment_of(r) for r in rows if float(r["debt_ratio"]) <= 0.9]
    assert [(s.name, s.result.rows, s.result.model.policy_cutoff) for s in whole.segments] == [
        (name, kept.count(name), cutoff)
        for name, cutoff in (("returning", 0.25), ("large", 0.4), (None, 0.2))
    ]
    assert (whole.rows, whole.alerts) == (kept.count(None), ())
    own = validate(home, lender.returning, Vintages(), "validator")
    assert (own.model, own.live) == (whole.segments[0].result.model, None)
    rival = validate(home, lender.shadow, Vintages(), "validator")
    assert rival.rows == len(rows)
    assert [s.result.live for s in rival.segments] == [
        s.result.model.model_copy(update={"details": None}) for s in whole.segments
    ]
    assert str(cutoffs(home, lender.returning).policy_cutoff) == "0.25"

    tested = division.Divider._tested

    def flattered(self, loans):
        result = tested(self, loans).model_dump()
        result["model"]["performance"]["metrics"]["auc"] += 0.05 * (loans.route.place == 0)
        return division.BackTest.model_validate(result)

    with monkeypatch.context() as patch:
        patch.setattr(division.Divider, "_tested", flattered)
        false = validate(home, lender.main, Vintages(), "validator").validation_id
    reviews.retire(home, lender.returning, "Drifted", "validator")
    assert len(validate(home, lender.main, Vintages(), "validator").segments) == 2
    assert book.found(audit(home)) == {("derivation-mismatch", false)}
    erase(home, "L000001")
    assert book.found(audit(home)) == {("derivation-mismatch", false)}


def test_exports_lineage_impact_and_lists_know_each_models_part(lender):
    home = lender.home
    review_id = lender.approve(points=500).review_id
    made = lender.decide(SAFE, RETURNING, RETURNING)
    for format in ("sql", "pmml", "python"):
        text = export_model(home, lender.returning, format, "modeller").content.decode()
        assert "This file makes no decision" in text
        assert "segment 'returning', ['earlier_loans" in text
        assert format == "python" or "score is 500 at odds" in text
    assert b"no decision" not in export_model(home, lender.shadow, "sql", "modeller").content
    assert [each.service for each in catalogue.models(home)] == ["live", "segment", "shadow"]
    line = lineage(home, made[1].decision_id)
    assert {review_id, lender.returning} == set(line.nodes[-1].sources)
    uses = [impact(home, id).served[0] for id in (lender.main, lender.returning, lender.shadow)]
    assert [(u.decisions, *((a.review_id, a.role) for a in u.approvals)) for u in uses] == [
        (1, (review_id, "main")),
        (2, (review_id, "segment")),
        (0, (review_id, "shadow")),
    ]
    reviews.retire(home, lender.returning, "Drifted", "validator")
    assert {"approval", "withdrawal"} <= {n.kind for n in lineage(home, lender.returning).nodes}
    actions = [each.action for each in listing(home, Filter(subject=lender.returning))]
    assert {"approve", "retire"} <= set(actions)
    anchor(home)
    assert audit(home).verdict == "verified"
    erase(home, "L000001")
    assert uses[0] in impact(home).served
