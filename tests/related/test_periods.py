"""A period whose sampled decisions were made from rows of related tables."""

from scoretrail.ledger.audit.period_bundles import pack_period
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support.checks import audit, codes, verify
from support.related_book import NEW, add_rows, decide, history


def test_only_the_samples_rows_are_shown_and_they_give_its_aggregates(related):
    home, period, sample = related.home, DecisionPeriod.parse(None, None), Sample(size=1, seed=1)
    for customer in ("ALPHA", "OMEGA"):
        add_rows(home, "earlier_loans", history(15, customer))
        decide(home, NEW | {"loan_id": f"N-{customer}", "customer": customer})
    bundle = pack_period(home, "loans", period, sample)
    assert (b"ALPHA" in bundle.encode()) != (b"OMEGA" in bundle.encode())
    audited = audit(home, "loans", Rescorer(), period=period, sample=sample)
    assert any("Only the blocks that concern it" in limit for limit in audited.limits)
    for result in (audited, verify(bundle, bundle.checkpoint)):
        assert (result.verdict, result.period.sample.decisions[0].replay) == ("verified", "agrees")

    [opened] = bundle.period.opened
    [own] = opened.slices["earlier_loans"]
    edited = own.model_copy(update={"content": own.content.replace("500", "501")})
    opened = opened.model_copy(update={"slices": {"earlier_loans": (edited,)}})
    forged = bundle.model_copy(
        update={"period": bundle.period.model_copy(update={"opened": (opened,)})}
    )
    assert codes(verify(forged.with_digest(), bundle.checkpoint)) == ("failed", "rows-altered")
