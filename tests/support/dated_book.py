"""A book of loans that age and default over time, kept with a lender's habits."""

import datetime
import math
import random
from dataclasses import dataclass

from scoretrail.ledger.formats.maturity import months_after
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.options import Roles
from support import book

ROLES = book.ROLES.model_copy(update={"date": "opened"})
END = datetime.date(2024, 6, 30)
MONTHLY = 0.018


@dataclass
class Habits:
    """How a lender keeps its tape. Each number is a share."""

    months: int = 30
    declined: float = 0
    declined_label: str = "Declined"
    open_label: str = "current"
    cured: float = 0
    typos: float = 0
    gaps: float = 0
    no_date: str = ""
    by_month: bool = False


def tape_of(habits, count=1500, seed=0):
    rng, rows = random.Random(seed), []

    def written(day):
        if rng.random() < habits.typos:
            day += datetime.timedelta(days=365 * rng.choice([1, 2, 10]))
        return f"{day:%Y%m}" if habits.by_month else str(day)

    for number in range(count):
        opened = END - datetime.timedelta(days=rng.randrange(habits.months * 30))
        life = rng.expovariate(-math.log(1 - MONTHLY)) * 365 / 12
        defaulted = opened + datetime.timedelta(days=life)
        status = "repaid" if months_after(str(opened), 18) <= END else habits.open_label
        dated = habits.no_date
        if rng.random() < habits.declined:
            status = habits.declined_label
        elif defaulted <= min(END, months_after(str(opened), 18)):
            if rng.random() < habits.cured:
                dated = written(defaulted)
            else:
                status, dated = "default", written(defaulted) if rng.random() >= habits.gaps else ""
        row = {"loan_id": f"L{number}", "opened": written(opened), "debt": f"{rng.random():.3f}"}
        rows.append(row | {"status": status, "default_date": dated})
    return rows


def revise(home, portfolio="loans", **roles):
    portfolios.revise(home, portfolio, None, Roles(**roles), "lender")
