import random
import shutil
from dataclasses import dataclass

import pytest

from scoretrail.ledger.home import Home
from support import book

ROLES = book.ROLES.model_copy(update={"not_booked": ("declined",)})


def everyone(count, seed=0, start=0):
    """Applicants as they applied. Women have more debt, and a loan's `term` adds to its risk."""
    rng, rows = random.Random(seed), book.loans(count, seed, start)
    for row in rows:
        row["sex"] = "female" if rng.random() < float(row["debt_ratio"]) else "male"
        is_bad = row["status"] == "default"
        row["term"] = str(rng.choice([12, 24, 36, 48, 60] + [48, 60] * 2 * is_bad))
    return rows


def as_recorded(rows):
    """The lender declines most of those with much debt, and keeps no term for them."""
    rng = random.Random(1)
    return [
        row | {"status": "declined", "term": None}
        if float(row["debt_ratio"]) + rng.gauss(0, 0.15) > 0.65
        else row
        for row in rows
    ]


@dataclass
class Lender:
    home: Home
    rows: list
    plain: str
    inferred: str

    @property
    def declined(self):
        return [row for row in self.rows if row["status"] == "declined"]


@pytest.fixture(scope="session")
def declining_template(tmp_path_factory):
    rows = as_recorded(everyone(2000))
    with Home(tmp_path_factory.mktemp("declining") / "home") as home:
        book.register(home, rows, roles=ROLES)
        inferred = book.train(home, settings={"infer_rejects": True, "reject_odds": 3})
        return Lender(home, rows, book.train(home), inferred)


@pytest.fixture
def declining(declining_template, tmp_path):
    """A home whose portfolio holds declined applications, with a scorecard of either kind."""
    made = declining_template
    with Home(shutil.copytree(made.home.path, tmp_path / "declining")) as home:
        yield Lender(home, made.rows, made.plain, made.inferred)


@pytest.fixture(scope="session")
def applied():
    return everyone


@pytest.fixture(scope="session")
def recorded():
    return as_recorded
