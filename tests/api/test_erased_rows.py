"""An erased person is known also in a row that has lost its key or its shape."""

import pytest

from scoretrail.ledger.records import erasure
from support import book, service


def test_an_applicant_who_was_erased_by_key_is_known_without_it(live, cli, tmp_path):
    applicant, stranger, plain = book.loans(3, seed=9, start=7000)
    plain |= {"income": "30000", "debt_ratio": "0.5", "accounts": "1"}
    service.decide(live.home, [applicant, plain])
    rows = [applicant, live.loans[0], stranger, plain]
    keys = [[row["loan_id"]] for row in rows if row is not stranger]
    erasure.erase(live.home, "loans", erasure.ErasureRequest(keys=keys), "lender")
    blank = [row | {"loan_id": ""} for row in rows]
    without = [{name: row[name] for name in row if name != "loan_id"} for row in rows]
    anew = [row | {"loan_id": f"N{number}"} for number, row in enumerate(rows)]
    known = [True, True, False, True]
    for given, erased in ((blank, known), (without, known), (anew, [False] * 4)):
        cli(live.home, "decide", "loans", book.write(tmp_path / "in.csv", given), "--out", "o.csv")
        barred = [row["decision"] == "erased" for row in book.read(tmp_path / "o.csv")]
        assert barred == erased


@pytest.mark.parametrize("has_key", [True, False])
def test_an_erased_row_of_the_wrong_shape_is_not_among_the_rejects(home, cli, tmp_path, has_key):
    rows = [{name: row[name] for name in reversed(row)} for row in book.loans(8)]  # The key last.
    roles = (
        book.ROLES
        if has_key
        else book.ROLES.model_copy(update={"key": (), "excluded": ("loan_id",)})
    )
    book.register(home, rows, roles=roles)
    [[uid]] = book.sql(home, "SELECT uid FROM records WHERE content LIKE '%L000000%'")
    erasure.erase(home, "loans", erasure.ErasureRequest(uids=[uid]), "lender")
    erased, other = (list(row.values()) for row in rows[:2])
    lines = [[*erased[:2], "Jr", *erased[2:]], [*erased, "more"], [*other, "more"]]
    if has_key:
        lines += [[erased[0], *erased[2:]], [*erased[:-1], ""]]
    with book.write(tmp_path / "in.csv", rows[2:]).open("a") as file:
        file.writelines(",".join(line) + "\n" for line in lines)
    answer = cli(home, "import", "in.csv", "--portfolio", "loans", "--skip-invalid")
    assert answer["erased"] == len(lines) - 1
    assert [row["loan_id"] for row in book.read(tmp_path / "in.rejected.csv")] == ["L000001"]
