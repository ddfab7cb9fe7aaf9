"""A server may answer each question as it likes, and the same one in two ways."""

import datetime
from contextlib import contextmanager

import pytest

from scoretrail.ledger.audit.audits import audit_source
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.formats.decisions import Sealed, decision_id
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.store.subjects import get_decision
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.evidence import Matches, Strays
from support import book
from support.checks import audit, codes
from support.forgery import RISKY, SAFE, forge, judged

pytestmark = pytest.mark.usefixtures("log_never_trails")

INVENTED = "ab" * 32


def told(home, options=None, index=lambda index: index, **answers):
    """The audit's codes. Each answer gets the honest one, and then the question."""

    @contextmanager
    def opening(wanted):
        with load_index(home, wanted) as (honest, source):
            for name, lie in answers.items():
                true = getattr(source, name)
                setattr(source, name, lambda *asked, lie=lie, true=true: lie(true(*asked), *asked))
            yield index(honest), source

    return audit_source(opening, options or AuditOptions(checkpoints=[checkpoint(home)]))


def row_of(home, id):
    with home.database.reading() as db:
        return get_decision(db, id)


def changed(row, old, new):
    assert old in row.body
    body = row.body.replace(old, new)
    return row._replace(id=decision_id(body), body=body, salt=None, sealed=None, uid=None)


def test_another_row_or_none_under_the_id_that_was_asked_for(live):
    other = row_of(live.home, forge(live.home, judged(live.home, SAFE)))
    for found in (Matches({}, {INVENTED: other}), Matches({INVENTED: set()}, {})):
        result = told(live.home, AuditOptions(INVENTED), matches=lambda *_, found=found: found)
        assert codes(result) == ("failed", "record-unregistered")


def test_no_blocks_when_they_are_to_be_executed(home):
    book.register(home, book.loans(1))
    asked = []

    def once(blocks, *span):
        asked.append(span)
        return blocks if asked.count(span) == 1 else iter(())

    result = told(home, AuditOptions(deep=True), blocks=once)
    assert codes(result) == ("failed", "execution-differs")


def test_a_withheld_manifest_does_not_rewind_a_resumed_audit(live):
    forge(live.home, judged(live.home, SAFE))
    checkpoint(live.home)
    earlier = audit(live.home).resume

    def shortened(index):
        kept = sorted(index.manifests, key=lambda row: row.number)[:-1]
        return index._replace(settled=0, due={}, manifests=kept)

    result = told(live.home, AuditOptions(resume=earlier), shortened)
    assert result.head == earlier.state.head


@pytest.mark.parametrize("resumes", [False, True])
def test_an_override_of_a_decision_that_only_the_server_knows(live, resumes):
    home, pending = live.home, judged(live.home, RISKY)
    ghost = changed(row_of(home, forge(home, pending)), b'decider"', b'nobody"')
    options = AuditOptions(resume=audit(home).resume if resumes else None)
    sealed = Sealed(uid=None, values={}, reasons=(), flags={}, note="Guarantor")
    forge(home, pending._replace(decision="approve", overrides=ghost.id, sealed=sealed))
    result = told(home, options, matches=lambda *_: Matches({}, {ghost.id: ghost}))
    assert codes(result) == ("failed", "decision-unapproved")


def test_an_honest_override_of_an_old_decision_passes_each_kind_of_audit(live):
    home, id = live.home, forge(live.home, judged(live.home, RISKY))
    for _ in range(3):
        forge(home, judged(home, SAFE))
    earlier = audit(home).resume
    made = log.override(
        home, id, log.Override(decision="approve", reason="Guarantor"), "local:clerk"
    )
    anchor(home)
    for result in (audit(home, resume=earlier), audit(home, made.decision_id)):
        assert codes(result) == ("verified",)


def test_an_invented_predecessor_does_not_hide_a_false_date(live, clock):
    home, early = live.home, now() + datetime.timedelta(hours=1)
    clock(hours=5)
    true = row_of(home, forge(home, judged(home, SAFE)))
    forge(home, judged(home, SAFE), early)
    older = changed(true, true.body.partition(b'"time":')[2], b'"1990-01-01T00:00:00Z"}')
    asked = []

    def decisions(rows, *_):
        asked.extend(row.id for row in rows)
        return [older if row == true and asked.count(row.id) > 1 else row for row in rows]

    assert codes(told(home, decisions=decisions)) == codes(audit(home)) != ("verified",)


def test_a_portfolio_is_not_verified_while_anothers_name_is_withheld(home):
    for name in ("loans", "other"):
        book.register(home, book.loans(1), portfolio=name)
    hidden = home.pseudonyms.portfolio("other")

    def without(index):
        return index._replace(manifests=[m for m in index.manifests if m.portfolio_id != hidden])

    result = told(home, AuditOptions("loans"), without, strays=lambda _: Strays(set(), []))
    assert codes(result) == ("failed", "manifest-missing")
