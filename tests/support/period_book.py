"""A lender whose decisions lie before, in and after one period, under two validators' approvals."""

import datetime
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.signatures import address_of
from support import book, policy_book, service

TODAY = now().replace(hour=0, minute=0, second=0, microsecond=0)
FIRST, SECOND = (f"0x{address_of(service.key_of(name))}" for name in ("validator", "Zenobia"))


def day(number):
    return str((TODAY + datetime.timedelta(days=number)).date())


def days(first, last):
    return DecisionPeriod.parse(day(first), day(last))


PERIOD = days(10, 19)


@contextmanager
def on_day(number, **more):
    """The clock runs on from the start of that day."""
    true = time.time
    offset = (TODAY + datetime.timedelta(days=number, **more)).timestamp() - true()
    with patch.object(time, "time", lambda: true() + offset):
        yield


def decide(home, count, anchored=True):
    [(made_so_far,)] = book.sql(home, "SELECT count(*) FROM decisions")
    made = service.decide(home, policy_book.loans(count, made_so_far, 7000 + made_so_far))
    if anchored:
        anchor(home)
    return made


def override(home, made):
    outcome = "refer" if made.decision != "refer" else "approve"
    request = log.Override(decision=outcome, reason="Guarantor")
    log.override(home, made.decision_id, request, "local:Quentin")
    anchor(home)
    return outcome


@dataclass
class Book:
    path: Path
    made: list
    """The models' decisions of the period."""
    approvals: list
    overrides: list


def lend(lender):
    """The period has 2 + 20 decisions under one approval, and 25 + 3 under a whole policy."""
    home = lender.home
    with on_day(2):
        plain = service.approve(home, lender.main, cutoff="0.3", refer_from="0.15")
        earlier = decide(home, 10)
    with on_day(5):
        decide(home, 5)
    with on_day(10, minutes=-1):
        decide(home, 2, anchored=False)
    with on_day(10, minutes=1):
        made = decide(home, 2)
    with on_day(11):
        made += decide(home, 20)
        overrides = [override(home, earlier[0]), override(home, made[3])]
    with on_day(14):
        service.enrol(home, "Zenobia")
        whole = lender.approve(name="Zenobia")
        made += decide(home, 25)
    with on_day(20, minutes=-1):
        made += decide(home, 3, anchored=False)
    with on_day(21):
        book.register(home, book.loans(3), portfolio="other")
        anchor(home)
    with on_day(22):
        decide(home, 4)
    with on_day(23):
        override(home, made[5])
    with on_day(30):
        decide(home, 3)
        book.register(home, book.loans(3, start=10), portfolio="other")
        checkpoint(home)
    return Book(home.path, made, [plain.review_id, whole.review_id], overrides)
