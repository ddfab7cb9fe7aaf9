"""The stored counts behind the console's bad rate."""

import json
import random
from collections import Counter

import pytest

from scoretrail.ledger.admin.repair import repair
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.queries import vintages
from scoretrail.ledger.records import erasure, portfolios, vintage_counts
from scoretrail.ledger.store import vintages as stored
from scoretrail.ledger.tapes.options import Roles
from support import book
from support.checks import audit

DATED = Roles(**book.ROLES.model_dump() | {"date": "issued"})


def loan(number, status, month=1):
    issued = f"2024-{month:02}-15"
    return {"loan_id": f"L{number}", "issued": issued, "amount": number, "status": status}


def counted(home):
    series = vintages.bad_rates(home, "loans")
    return [(v.label, v.bad, v.good, v.no_outcome) for v in series.vintages]


def erase(home, *keys):
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key] for key in keys]), "lender")


@pytest.fixture
def read(monkeypatch):
    """The records that have been read to be counted."""
    found, values_of = [], vintage_counts._values_of
    monkeypatch.setattr(vintage_counts, "_values_of", lambda r: found.append(r) or values_of(r))
    return found


@pytest.mark.real_parts
def test_bad_rates_follow_the_portfolio_and_read_only_what_changed(home, read, monkeypatch):
    monkeypatch.setattr(vintage_counts, "MAX_LAG", 0)
    outcomes = ["default", "repaid", "repaid", "repaid", "default", ""]
    rows = [loan(n, outcome, 1 + n // 4) for n, outcome in enumerate(outcomes)]
    book.register(home, rows, roles=DATED)
    read.clear()
    assert (counted(home), len(read)) == ([("2024-01", 1, 3, 0), ("2024-02", 1, 0, 1)], 0)
    book.register(home, [rows[5] | {"loan_id": "L6"}])
    assert (counted(home), len(read)) == ([("2024-01", 1, 3, 0), ("2024-02", 1, 0, 2)], 1)
    book.register(home, [rows[5] | {"status": "repaid"}], amend=True)
    assert (counted(home), len(read)) == ([("2024-01", 1, 3, 0), ("2024-02", 1, 1, 1)], 3)
    erase(home, "L0", "L5", "L6")
    assert (counted(home), len(read)) == ([("2024-01", 0, 3, 0), ("2024-02", 1, 0, 0)], 6)
    view = portfolios.show(home, "loans")
    assert (view.records, view.amendments, view.erased) == (4, 1, 3)
    monkeypatch.setattr(vintages, "MAX_PERIODS", 1)
    assert counted(home) == [("2024 Q1", 1, 3, 0)]


@pytest.mark.parametrize("is_dated", [True, False])
def test_counts_that_were_carried_forward_are_those_of_the_records(home, is_dated, monkeypatch):
    monkeypatch.setattr(vintage_counts, "MAX_LAG", 4)
    monkeypatch.setattr(vintage_counts, "MAX_PERIODS", 4)
    rng, loans, batch_of = random.Random(1), {}, {}
    for batch in range(9):
        new = [loan(3 * batch + n, s) for n, s in enumerate(["default", "repaid", ""])]
        book.register(home, new, **({} if batch or not is_dated else {"roles": DATED}))
        loans |= {row["loan_id"]: row for row in new}
        batch_of |= {row["loan_id"]: batch for row in new}
        changed = loans[rng.choice(sorted(loans))]
        changed |= {"status": rng.choice(["default", "repaid"]), "amount": 100 + batch}
        changed["issued"] = f"2024-0{rng.randint(1, 3)}-15"
        book.register(home, [changed], amend=True)
        if batch % 3 == 1:
            erase(home, loans.pop(rng.choice(sorted(loans)))["loan_id"])
    spans = ["1-4", "5-8", "9"]
    expected = Counter(
        (row["issued"][:7] if is_dated else spans[batch_of[key] // 4], row["status"])
        for key, row in loans.items()
    )
    assert counted(home) == [
        (label, *(expected[label, status] for status in ("default", "repaid", "")))
        for label in sorted({label for label, _ in expected})
    ]
    assert audit(home, deep=True).verdict == "verified"


def test_false_counts_are_found_and_edited_ones_are_not_shown(home, monkeypatch):
    monkeypatch.setattr(vintage_counts, "MAX_LAG", 0)
    book.register(home, [loan(1, "default"), loan(2, "repaid")], roles=DATED)
    [(id, body, _)] = book.sql(home, "SELECT * FROM vintage_counts")
    false = json.dumps(json.loads(body) | {"by_vintage": {"2024-01": [0, 2, 0]}})

    def found(**options):
        return [(each.code, each.subject) for each in audit(home, **options).findings]

    book.sql(home, f"UPDATE vintage_counts SET body = '{false}'")
    assert found() == [("index-altered", "vintage_counts")]
    assert counted(home) == [("2024-01", 1, 1, 0)]
    with home.database.writing() as db:  # As only the holder of the keys can.
        stored.keep(db, id, false)
    assert found(deep=True) == [("index-altered", "vintage_counts")]
    assert repair(home, "operator").rebuilt == ("vintage_counts",)
    book.sql(home, "UPDATE records SET content = replace(content, 'default', 'repaid')")
    with pytest.raises(IntegrityFailure) as failure:
        counted(home)
    assert [each.code for each in failure.value.findings] == ["record-altered"]
