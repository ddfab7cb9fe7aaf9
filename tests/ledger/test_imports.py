import io
import json

import pytest

from scoretrail.ledger.errors import BadInput, Conflict, IntegrityFailure
from scoretrail.ledger.formats.encoding import commitment
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.imports import ImportOptions, import_tape
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Reading, Roles
from support import book
from support.book import counts, loans, register
from support.checks import audit

KEYLESS = Roles(target="status", bad=("default",), good=("repaid",))


def record(home, key):
    return lookup.show(home, lookup.locate(home, "loans", [key]))


@pytest.mark.real_parts
def test_the_same_key_and_content_is_a_duplicate_in_the_file_and_later(home):
    rows = loans(5)
    assert counts(register(home, [*rows, rows[0]])) == (5, 1, 0, 0)
    head = home.chain.head()
    assert counts(register(home, rows[::-1], roles=Roles())) == (0, 5, 0, 0)
    assert home.chain.head() == head


@pytest.mark.real_parts
def test_a_conflict_registers_nothing_and_names_row_column_and_value(home, monkeypatch):
    monkeypatch.setattr(home.relay, "batch_size", lambda: 2)
    rows = loans(9)
    register(home, rows[:1])
    with pytest.raises(Conflict) as refusal:
        register(home, [*rows[1:], rows[0] | {"income": "7"}])
    [problem] = refusal.value.problems
    assert (problem.row, problem.column, problem.value) == (9, "income", "7")
    assert portfolios.show(home, "loans").records == 1
    assert audit(home).verdict == "verified"


@pytest.mark.parametrize("amend", [False, True])
def test_one_key_with_two_contents_in_a_file_is_a_conflict(home, amend):
    rows = loans(3)
    with pytest.raises(Conflict, match=r"row 4.*L000001.*key of row 2"):
        register(home, [*rows, rows[1] | {"income": "1"}], amend=amend)
    assert portfolios.listing(home) == []


def test_an_invalid_row_registers_nothing_unless_it_is_skipped(home):
    register(home, loans(30))
    rows = loans(4, start=30)
    rows[2]["income"] = "plenty"
    with pytest.raises(BadInput, match="row 3, column 'income', value 'plenty'"):
        register(home, rows)
    assert portfolios.show(home, "loans").records == 30
    summary = register(home, rows, skip_invalid=True)
    assert (summary.received, *counts(summary)) == (4, 3, 0, 0, 1)


@pytest.mark.real_parts
def test_with_no_key_identical_rows_are_all_kept_and_a_resend_adds_nothing(home):
    rows = [{k: v for k, v in row.items() if k != "loan_id"} for row in loans(4)]
    first = register(home, [*rows, rows[0], rows[0]], roles=KEYLESS)
    assert (first.registered, first.identical) == (6, 2)
    assert counts(register(home, [rows[0], rows[0], *rows], roles=KEYLESS)) == (0, 6, 0, 0)
    assert counts(register(home, [rows[0]] * 4, roles=KEYLESS)) == (1, 3, 0, 0)
    with pytest.raises(BadInput, match="has no key"):
        register(home, rows, roles=KEYLESS, amend=True)


def test_with_no_key_a_new_column_does_not_make_old_records_new(home):
    rows = loans(4)
    register(home, rows, roles=KEYLESS)
    wider = [row | {"term": "36"} for row in rows]
    summary = register(home, wider, roles=KEYLESS, add_columns=True, amend=True)
    assert counts(summary) == (0, 0, 4, 0)


@pytest.mark.real_parts
def test_a_dry_run_gives_the_result_and_writes_nothing(home):
    head, summary = home.chain.head(), register(home, loans(5), dry_run=True)
    assert counts(summary) == (5, 0, 0, 0)
    assert (home.chain.head(), portfolios.listing(home)) == (head, [])
    assert book.sql(home, "SELECT count(*) FROM records") == [(0,)]


@pytest.mark.real_parts
def test_outcomes_arrive_in_a_file_of_keys_and_outcomes(home):
    rows = [row | {"status": "current"} for row in loans(3)]
    assert register(home, rows).no_outcome == 3
    late = [{"loan_id": "L000001", "status": "DEFAULT"}]
    assert counts(register(home, late, amend=True, reason="March outcomes")) == (0, 0, 1, 0)
    first, second = record(home, "L000001").versions
    assert second.content == first.content | {"status": "default"}
    assert (first.content["status"], second.reason) == ("current", "March outcomes")
    assert counts(register(home, late, amend=True)) == (0, 1, 0, 0)
    with pytest.raises(BadInput, match=r"new record.*without the column"):
        register(home, [{"loan_id": "L9", "status": "repaid"}], amend=True)


def test_an_old_tape_does_not_take_outcomes_away(home):
    january = [row | {"status": "current"} for row in loans(2)]
    register(home, january)
    register(home, loans(2), amend=True)
    again = register(home, january)
    assert (*counts(again), again.superseded) == (0, 2, 0, 0, 2)
    with pytest.raises(Conflict, match="--reopen"):
        register(home, january, amend=True)
    reopened = register(home, january, amend=True, reopen=True)
    assert (reopened.amended, reopened.reverted) == (2, 2)


@pytest.mark.real_parts
def test_new_roles_and_columns_change_nothing_that_is_committed(home):
    rows = loans(5)
    register(home, rows)
    before = book.sql(home, "SELECT * FROM records")
    portfolios.revise(home, "loans", None, Roles(exclude=("accounts",)), "lender")
    with pytest.raises(BadInput, match="--add-columns"):
        register(home, [row | {"term": None} for row in rows])
    summary = register(home, [row | {"term": None} for row in rows], add_columns=True)
    assert (summary.schema_version, *counts(summary)) == (3, 0, 5, 0, 0)
    assert book.sql(home, "SELECT * FROM records") == before
    with pytest.raises(BadInput, match="cannot change"):
        portfolios.revise(home, "loans", Schema.parse('{"columns":[{"name":"x"}]}'), Roles(), "x")


@pytest.mark.real_parts
def test_the_contract_stops_a_duplicate_that_the_database_has_forgotten(home):
    rows = loans(2)
    register(home, rows)
    book.sql(home, "DELETE FROM records WHERE position = 1")
    with pytest.raises(IntegrityFailure, match="DuplicateRecord"):
        register(home, rows)
    assert book.sql(home, "SELECT count(*) FROM records") == [(1,)]
    assert counts(register(home, loans(1, start=5))) == (1, 0, 0, 0)


def test_an_amendment_does_not_launder_an_edited_row(home):
    register(home, loans(1))
    book.sql(home, "UPDATE records SET content = json_set(content, '$.income', '1')")
    with pytest.raises(IntegrityFailure, match="record-altered"):
        register(home, [{"loan_id": "L000000", "housing": "boat"}], amend=True)


def test_nor_one_whose_commitment_was_edited_with_it(home):
    register(home, loans(2))
    forged = 'UPDATE records SET content = \'{"income":"1"}\', salt = ?, commitment = ?'
    book.sql(home, forged, bytes(32), commitment(bytes(32), b'{"income":"1"}'))
    with pytest.raises(IntegrityFailure, match="batch-altered"):
        register(home, [{"loan_id": "L000000", "housing": "boat"}], amend=True)


def test_a_field_that_a_json_record_leaves_out_is_kept_and_null_empties_it(home):
    rows = loans(2)
    register(home, rows)
    changes = [{"loan_id": "L000000", "income": 5}, {"loan_id": "L000001", "housing": None}]
    summary = register(home, changes, amend=True)
    assert (summary.amended, summary.no_outcome) == (2, 0)
    first, second = (record(home, row["loan_id"]).versions for row in rows)
    assert first[1].content == first[0].content | {"income": "5"}
    assert (
        second[1].content | {"housing": rows[1]["housing"]}
        == second[0].content
        != second[1].content
    )
    with pytest.raises(BadInput, match=r"row 2.*without the column"):
        register(home, [*loans(1, start=2), {"loan_id": "L9"}])


def test_json_lines_may_leave_out_their_nulls(home):
    rows = loans(2)
    del rows[1]["income"]
    lines = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
    import_tape(
        home, "loans", open_tape(lines, "t.jsonl", Reading()), ImportOptions(roles=book.ROLES), "x"
    )
    assert counts(register(home, [rows[1] | {"income": None}])) == (0, 1, 0, 0)
