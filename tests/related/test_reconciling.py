"""An auditor's lists, where the outcomes and some inputs come from related tables."""

from scoretrail.ledger.formats.maturity import TOO_YOUNG
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.model_records.listing import model_records
from scoretrail.pipeline.services.reconciliation.figures import ReconciliationRequest
from scoretrail.pipeline.services.reconciliation.reconciler import reconcile
from support import book, related_book


def test_a_table_gives_the_reasons_to_leave_loans_out(related):
    result = model_records(related.home, related.model_id).result
    assert all(each.listed == each.committed for each in result.steps[0].counts)
    made = {loan["loan_id"]: loan["made"] for loan in related.lender.loans}
    young = [made[each.key["loan_id"]] for each in result.records if each.reason == TOO_YOUNG]
    used = [made[each.key["loan_id"]] for each in result.records if each.used == "training"]
    assert max(used) < min(young)


def test_a_loan_to_another_borrower_is_not_the_one_that_was_decided(related):
    home, applicant = related.home, related_book.NEW
    related_book.decide(home, applicant)
    related_book.decide(
        home,
        applicant | {"loan_id": "N2", "debt_ratio": "0.99"},
        earlier_loans=related_book.history(15),
    )
    related_book.decide(
        home,
        applicant | {"loan_id": "N3", "debt_ratio": "0.01"},
        earlier_loans=related_book.history(0),
    )
    book.register(home, [applicant | {"customer": "X2"}], roles=Roles())
    result = reconcile(home, "loans", ReconciliationRequest()).result
    [[difference]] = [each.differences for each in result.of_kind("other-values")]
    assert (difference.column, difference.decided, difference.found) == ("customer", "X1", "X2")
    [reapplied] = result.of_kind("reapplied")
    assert (reapplied.name, reapplied.note) == ("N3", "Declined under N2.")
