"""A table whose rows do not each stand for one loan is refused: months, samples, applications."""

import random

import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import months_after
from scoretrail.pipeline.services.prediction import Predictor
from support import book
from support.dated_book import ROLES, Habits, revise, tape_of


@pytest.mark.parametrize("key", [("loan_id", "month"), ("loan_id", "mob"), (), ("row",)])
def test_a_table_of_months_is_refused(home, key):
    rows = [
        loan | {"mob": str(n), "month": str(months_after(loan["opened"], n))}
        for loan in tape_of(Habits(), 60)
        for n in range(1, 7)
    ]
    if key == ("row",):
        rows = [row | {"loan_id": "", "row": f"R{n}"} for n, row in enumerate(rows)]
    book.register(home, rows, roles=ROLES.model_copy(update={"key": key}))
    with pytest.raises(BadInput, match=r"table of months.*by '(month|mob)'"):
        book.train(home, all_vintages=True)


def test_a_samples_weights_are_used_or_asked_about_and_never_dropped(home):
    loans = book.loans(800)
    bads = sum(loan["status"] == "default" for loan in loans)
    true = bads / (bads + 4.75 * (len(loans) - bads))
    for name in ("weight", "factor"):
        rows = [row | {name: "1" if row["status"] == "default" else "4.75"} for row in loans]
        book.register(home, rows, name)
    with pytest.raises(BadInput, match=r"--fact factor\.meaning=weight"):
        book.train(home, "factor")
    revise(home, "factor", fact=("factor.meaning=weight",))
    for name in ("weight", "factor"):
        evaluation = Predictor.open(home, book.train(home, name)).evaluation()
        assert evaluation.bad_rate == pytest.approx(true)
        assert evaluation.metrics.mean_pd == pytest.approx(true, rel=0.2)


@pytest.mark.parametrize(
    ("of_bads", "of_goods"),
    [
        ("1", "5"),
        ("12", "48"),
        ("5", "1"),
        ("1", "2"),
        ("1", "1115"),
        ([""], "6"),
        ([f"1.{n}" for n in range(40)], "567"),
    ],
)
def test_weights_are_asked_about_within_a_window_and_by_strata(home, of_bads, of_goods):
    rng, rows = random.Random(0), tape_of(Habits())
    for row in rows:
        row["w"] = rng.choice(of_bads if row["status"] == "default" else of_goods)
    book.register(home, rows, roles=ROLES)
    with pytest.raises(BadInput, match="as the weights of a sample do"):
        book.train(home, window=6)


def test_declines_that_the_target_calls_good_are_refused(home):
    rows = book.loans(600)
    for number, row in enumerate(rows):
        row |= {"decision": "Declined", "status": "repaid"} if number % 3 else {"decision": "OK"}
    book.register(home, rows)
    with pytest.raises(BadInput, match="--where 'decision!=declined'"):
        book.train(home)
    assert book.train(home, where="decision!=declined")
