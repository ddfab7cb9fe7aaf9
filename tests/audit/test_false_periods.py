"""Each way in which a lender could shrink a period, swap its sample or sign with another key."""

import datetime
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest

from scoretrail.ledger.audit import indexes, past_audits, period_bundles
from scoretrail.ledger.audit.audits import audit_source
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.transparency.periods import StoredPeriod
from scoretrail.ledger.verify import audit as examination
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.expected import Expected
from scoretrail.ledger.verify.files import verify_file
from scoretrail.ledger.verify.trust import Trust
from scoretrail.pipeline.services import auditing
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book, policy_book
from support.checks import audit, codes
from support.forgery import forge, judged
from support.period_book import FIRST, PERIOD, SECOND, days, decide, on_day

SAMPLE = Sample(size=4, seed=4711)
LAST = days(22, 35)
"""No later decision closes it."""


def packed(home, period=PERIOD, sample=SAMPLE):
    """Without the product's own look at it."""
    with patch.object(period_bundles, "require_sound"):
        return period_bundles.pack_period(home, "loans", period, sample)


def verified(home, bundle, **expected):
    trust = Trust([checkpoint(home)], expected=Expected(**expected))
    return verify_file(bundle.with_digest().encode(), trust, "")


def edited(bundle, **changes):
    return bundle.model_copy(update={"period": bundle.period.model_copy(update=changes)})


@contextmanager
def planning(change):
    """The lender's store gives another account of the period, to the packer and to an audit."""
    honest = StoredPeriod.__init__

    def init(stored, *arguments):
        honest(stored, *arguments)
        change(stored)

    with patch.object(StoredPeriod, "__init__", init):
        yield


def audit_of_excerpt(home, period, lie=lambda index: index):
    """The first findings. The audit then reads the whole chain, in which nothing can be hidden."""
    options = AuditOptions("loans", [checkpoint(home)], period=period)

    attempts, attempt = [], examination._attempt

    def noted(*arguments):
        attempts.append(attempt(*arguments))
        return attempts[-1]

    @contextmanager
    def opening(wanted):
        with indexes.load_index(home, wanted) as (index, source):
            yield lie(index) if wanted.excerpt else index, source

    with patch.object(examination, "_attempt", noted):
        final = audit_source(opening, options)
    return attempts[0][0], final


def drop_first(stored):
    stored.before = stored.batches.pop(0)


def drop_start(stored):
    stored.before = None


def drop_middle(stored):
    del stored.batches[4]


def drop_closing(stored):
    stored.batches.pop()


def drop_late(stored):
    del stored.batches[-2:]


def drop_last(stored):
    stored.is_closed = True
    stored.batches.pop()


def drop_all(stored):
    stored.batches, stored.before, stored.is_closed = [], None, True


@pytest.mark.parametrize(
    ("period", "change"),
    [
        *((PERIOD, each) for each in (drop_first, drop_start, drop_middle, drop_closing)),
        *((PERIOD, drop_late), (PERIOD, drop_all), (LAST, drop_last)),
    ],
)
def test_a_batch_is_left_out(period_home, period, change):
    true = audit(period_home, "loans", period=period).period.decisions
    with planning(change):
        result = verified(period_home, packed(period_home, period, None))
        first, final = audit_of_excerpt(period_home, period)
    assert codes(result) == ("failed", "period-incomplete")
    # An excerpt may get a batch back for another reason, such as an override that it has.
    assert codes(first) == ("failed", "period-incomplete") or first.period.decisions == true
    assert (final.verdict, final.period.decisions) == ("verified", true)


def test_a_decision_is_dropped_from_its_batch_redated_or_swapped(period_home):
    bundle = packed(period_home)
    id, own = max(bundle.period.bodies.items(), key=lambda each: len(each[1]))
    redated = own[0].replace('"time":"2', '"time":"3')
    for bodies, code in [
        (own[1:], "period-incomplete"),
        ((redated, *own[1:]), "batch-altered"),
        ((own[1], *own[1:]), "batch-altered"),
    ]:
        forged = edited(bundle, bodies=bundle.period.bodies | {id: bodies})
        assert codes(verified(period_home, forged)) == ("failed", code)


def test_a_shorter_period_is_packed_or_passed_off_as_the_longer(period_home):
    shorter = packed(period_home, days(10, 12), None)
    assert codes(verified(period_home, shorter, period=PERIOD)) == ("failed", "period-mismatch")
    assert any("chose its period" in limit for limit in verified(period_home, shorter).limits)
    relabelled = edited(shorter, asked=PERIOD)
    assert codes(verified(period_home, relabelled)) == ("failed", "period-incomplete")


def test_the_log_is_cut_before_a_decision_that_came_late(period_home):
    with on_day(41):
        decide(period_home, 1, anchored=False)
    with on_day(45):
        book.register(period_home, book.loans(1, start=90), portfolio="other")
        with patch("scoretrail.ledger.audit.checkpoints.anchor"):
            early = packed(period_home, days(41, 42))
        assert codes(verified(period_home, early)) == ("incomplete", "period-unproved")
        assert verified(period_home, packed(period_home, days(41, 42))).period.decisions == 1


def without_the_setback(index):
    """And without the last leaf, which would prove it."""
    state = index.log.state
    state = state.model_copy(update={"times": replace(state.times, setbacks=())})
    hidden = index.log.leaves[-1].manifest_id
    return index._replace(
        log=index.log._replace(state=state, leaves=index.log.leaves[:-1]),
        manifests=[row for row in index.manifests if row.id != hidden],
    )


def test_a_clock_that_is_set_ahead_does_not_close_the_period(period_home):
    period = days(40, 49)
    with on_day(60):
        decide(period_home, 1)
    with on_day(45), patch("scoretrail.ledger.decisions.suspension.behind", return_value=None):
        with on_day(60):
            pending = judged(period_home, policy_book.SAFE)
        forge(period_home, pending)
    with on_day(70):
        assert audit(period_home, "loans", period=period).period.decisions == 1
        assert verified(period_home, packed(period_home, period, None)).period.decisions == 1
        with planning(drop_last):
            cut = packed(period_home, period, None)
            first, final = audit_of_excerpt(period_home, period, without_the_setback)
        assert (codes(first), final.period.decisions) == (("failed", "period-incomplete"), 1)
        earlier_leaf = cut.period.last_leaf.model_copy(update={"block": 0})
        for forged in (
            cut,
            edited(cut, setbacks=()),
            edited(cut, setbacks=(), last_leaf=earlier_leaf),
        ):
            assert codes(verified(period_home, forged)) == ("failed", "period-incomplete")


def test_a_decision_is_dated_out_of_the_period(period_home):
    forge(period_home, judged(period_home, policy_book.SAFE), now() + datetime.timedelta(days=9))
    period = days(40, 42)
    for result in (
        audit(period_home, "loans", period=period),
        verified(period_home, packed(period_home, period)),
    ):
        assert codes(result) == ("failed", "decision-misdated")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("DELETE FROM decisions", "decision-missing"),
        ("UPDATE decisions SET sealed = replace(sealed, 'income', 'x')", "decision-altered"),
        ("UPDATE decisions SET sealed = NULL, salt = NULL", "decision-destroyed"),
    ],
)
def test_a_stored_decision_is_edited_outside_any_sample(period_home, change, code):
    book.sql(period_home, f"{change} WHERE number = 30")
    assert codes(audit(period_home, "loans", period=PERIOD)) == ("failed", code)


def test_the_sample_is_swapped_shortened_or_drawn_by_another_seed(period_home):
    bundle, other = packed(period_home), packed(period_home, sample=Sample(size=4, seed=1))
    opened = bundle.period.opened
    emptied = opened[0].model_copy(update={"salt": None, "sealed": None})
    anothers = opened[1].model_copy(update={"number": opened[0].number})
    for forged, code in [
        (other.model_copy(update={"sample": SAMPLE}), "sample-mismatch"),
        (edited(bundle, opened=opened[1:]), "sample-mismatch"),
        (other, "sample-mismatch"),
        (packed(period_home, sample=Sample(size=1, seed=4711)), "sample-mismatch"),
        (packed(period_home, sample=None), "sample-mismatch"),
        (edited(bundle, opened=(emptied, *opened[1:])), "decision-destroyed"),
        (edited(bundle, opened=(anothers, *opened[1:])), "decision-altered"),
        (
            bundle.model_copy(update={"artefacts": dict.fromkeys(bundle.artefacts, "00")}),
            "artefact-altered",
        ),
        (bundle.model_copy(update={"artefacts": bundle.artefacts | {"x": "00"}}), "bundle-surplus"),
    ]:
        assert codes(verified(period_home, forged, sample=SAMPLE)) == ("failed", code)
    without_models = bundle.model_copy(update={"artefacts": {}})
    assert codes(verified(period_home, without_models)) == ("incomplete", "not-replayed")
    assert any("could have tried many" in limit for limit in verified(period_home, other).limits)


def test_a_pd_that_the_model_does_not_give_shows_in_the_sample(period_home):
    true = judged(period_home, policy_book.SAFE)
    forge(period_home, true._replace(pd=true.pd * (1 + 1e-5)))
    period = days(40, 41)
    assert codes(audit(period_home, "loans", Rescorer(), period=period)) == ("verified",)
    audited = audit(period_home, "loans", Rescorer(), period=period, sample=SAMPLE)
    assert [each.replay for each in audited.period.sample.decisions] == ["differs"]
    for result in (audited, verified(period_home, packed(period_home, period))):
        assert codes(result) == ("failed", "decision-mismatch")


def test_an_approval_by_another_key_fails_every_check_that_rests_on_it(
    period_home, period_template, lender_template
):
    home, (_, second) = period_home, period_template.approvals
    early, late = (period_template.made[place].decision_id for place in (0, -1))
    earlier = audit(home).resume
    failed = [
        *(audit(home, each, validators=(FIRST,)) for each in (None, "loans", late, second)),
        audit(home, lender_template.returning, validators=(FIRST,)),
        audit(home, resume=earlier, validators=(FIRST,)),
        audit(home, "loans", period=PERIOD, validators=(FIRST,)),
        verified(home, packed(home), validators=(FIRST,)),
        verified(home, pack(home, late), validators=(FIRST,)),
    ]
    for result in failed:
        found = [(each.code, each.subject, each.observed) for each in result.findings]
        assert (result.verdict, found) == ("failed", [("validator-unpinned", second, SECOND)])
    for result in (
        audit(home, early, validators=(FIRST,)),
        audit(home, "loans", period=days(10, 12), validators=(FIRST,)),
        audit(home, resume=earlier, validators=(FIRST, SECOND)),
        verified(home, packed(home, days(10, 12)), validators=(FIRST,)),
    ):
        assert codes(result) == ("verified",)
        assert not any("Whose key" in limit for limit in result.limits)
    receipt = pack_receipt(home, late).encode()
    trust = Trust([checkpoint(home)], expected=Expected(validators=(FIRST,)))
    assert codes(verify_file(receipt, trust, "")) == ("incomplete", "signer-unproved")


def test_without_keys_the_limits_name_the_signers(period_home):
    for result in (
        audit(period_home, "loans", period=PERIOD),
        verified(period_home, packed(period_home, sample=None)),
    ):
        assert any(f"Signed by: {FIRST}, {SECOND}." in limit for limit in result.limits)


def test_an_auditors_wrong_key_stops_no_model_and_a_period_clears_nothing(period_home):
    options = AuditOptions("loans", period=PERIOD, validators=("0x" + "11" * 20,))
    assert auditing.audit(period_home, "auditor", options).audit.verdict == "failed"
    assert auditing.audit(period_home, "a", AuditOptions("loans", period=PERIOD)).audit.period
    assert past_audits.standing_failures(period_home) == past_audits.recent(period_home) == []
    assert decide(period_home, 1)
