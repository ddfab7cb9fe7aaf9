"""Honest histories never fail."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import get_args

import pytest

from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.ledger.records import erasure, exports, portfolios
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book, service
from support.checks import audit, verify


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_honest_operations_verifies(home, seed):
    rng = random.Random(seed)
    rows = {name: book.loans(4, seed) for name in ("loans", "cards")}
    for name in rows:
        book.register(home, rows[name], name)
    opened = home.chain.head()[0]
    for _ in range(25):
        name = rng.choice(list(rows))
        row = rng.choice(rows[name])
        match rng.choice(["register", "amend", "amend", "erase", "snapshot", "export", "revise"]):
            case "register":
                rows[name] += book.loans(rng.randint(1, 4), seed, len(rows[name]))
                book.register(home, rows[name], name, amend=True, reopen=True)
            case "amend":
                row["status"] = rng.choice(["current", "default", "repaid"])
                book.register(home, [row], name, amend=True, reopen=True)
            case "erase":
                erasure.erase(home, name, erasure.ErasureRequest(keys=[[row["loan_id"]]]), "lender")
            case "snapshot":
                book.snapshot(
                    home, name, as_of=f"block:{rng.randint(opened, home.chain.head()[0])}"
                )
            case "export":
                exports.export(home, name, Period(), "auditor")
            case "revise":
                roles = Roles(**{rng.choice(["exclude", "feature"]): ("accounts",)})
                portfolios.revise(home, name, None, roles, "lender")
        assert audit(home).findings == ()


@pytest.mark.parametrize("seed", range(3))
def test_any_honest_life_of_a_model_verifies(live, clock, seed):
    rng, home, decision_service = random.Random(seed), live.home, DecisionService(live.home)
    models, kept, hours = [live.model_id], [], 0
    steps = ["train", "rotate", "retire", "reject", "roll back", "amend", "checkpoint", "erase"] * 2
    steps += ["approve", "override", "wait"] * 4 + ["decide"] * 8
    for number, step in enumerate(rng.sample(steps, len(steps))):
        made = rng.choice(listing(home, "loans", 10))
        with suppress(Conflict):  # Such as a decision while no model is live.
            match step:
                case "train":
                    models.append(book.train(home, seed=number))
                case "approve":
                    rules = {"cutoff": rng.choice(["0.2", "0.5"]), "points": rng.choice([600, 7])}
                    rules["refer_from"] = rng.choice([None, "0.15"])
                    service.approve(home, rng.choice(models), wording={"income": "Pay"}, **rules)
                case "reject":
                    service.approve(home, rng.choice(models), approve=False)
                case "retire":
                    reviews.retire(home, rng.choice(models), "", "validator")
                case "roll back":
                    reviews.roll_back(home, "loans", None, "", "validator")
                case "decide":
                    odd = {"income": "9e9", "debt_ratio": "-1", "housing": "tent", "accounts": None}
                    applicants = book.loans(3, number, 6000 + 3 * number)
                    service.decide(
                        home, [*applicants, applicants[0] | odd], decision_service=decision_service
                    )
                case "override":
                    other = rng.choice([o for o in get_args(Outcome) if o != made.decision])
                    request = log.Override(decision=other, reason="Appeal")
                    log.override(home, made.decision_id, request, "local:manager")
                case "erase":
                    request = erasure.ErasureRequest(decisions=[made.decision_id])
                    erasure.erase(home, "loans", request, "lender")
                case "amend":
                    book.register(home, [live.loans[number] | {"income": "7"}], amend=True)
                case "rotate":
                    rotate(home, "admin")
                case "wait":
                    clock(hours=(hours := hours + rng.choice([1, 500])))
                case "checkpoint":
                    kept.append(checkpoint(home))
                    assert verify(pack(home, made.decision_id), *kept).findings == ()
    kept.append(checkpoint(home))
    result = audit(home, None, Rescorer(), checkpoints=kept, deep=True)
    assert result.findings == ()
    assert min(result.checked[kind] for kind in ("override", "rotation", "erased-decision")) > 0
    assert (result.checked["model"], result.checked["rescored"] > 40) == (3, True)
    for made in listing(home, "loans", 12):
        assert verify(pack(home, made.decision_id), *kept).findings == ()


@pytest.mark.real_parts
def test_an_audit_beside_a_busy_writer_verifies(home):
    book.register(home, book.loans(1))
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(
            lambda: [book.register(home, book.loans(2, start=2 * n)) for n in range(1, 40)]
        )
        verdicts = [audit(home).verdict]
        while not writer.done():
            verdicts.append(audit(home).verdict)
    assert (set(verdicts), len(writer.result())) == ({"verified"}, 39)
