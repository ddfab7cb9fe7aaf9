"""Honest histories never fail."""

import random
import threading

import pytest

from scoretrail.ledger.audit.verdict import audit
from scoretrail.ledger.records import erasure, exports, portfolios
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.tapes.options import Roles
from support import book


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
                erasure.erase(home, name, erasure.Request(keys=[[row["loan_id"]]]), "lender")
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


@pytest.mark.real_parts
def test_an_audit_beside_a_busy_writer_verifies(home):
    book.register(home, book.loans(1))
    writer = threading.Thread(
        target=lambda: [book.register(home, book.loans(2, start=2 * n)) for n in range(1, 40)]
    )
    writer.start()
    verdicts = [audit(home).verdict]
    while writer.is_alive():
        verdicts.append(audit(home).verdict)
    assert set(verdicts) == {"verified"}
