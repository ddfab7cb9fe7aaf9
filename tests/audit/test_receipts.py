import base64

import pytest

from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.errors import Conflict, IntegrityFailure
from scoretrail.ledger.formats import decisions
from scoretrail.ledger.formats.receipt import Receipt
from scoretrail.ledger.records import erasure
from scoretrail.ledger.verify.files import verify_file
from scoretrail.ledger.verify.trust import Trust
from support import book, forgery, service
from support.checks import audit


@pytest.fixture
def declined(live):
    return service.decide(live.home, [forgery.RISKY, forgery.SAFE])[0]


def checked(home, data):
    result = verify_file(data, Trust([checkpoint(home)]), "")
    return result.verdict, *(finding.code for finding in result.findings)


def test_a_receipt_tells_the_outcome_and_reasons_and_nothing_of_anyone_else(
    live, declined, cli, tmp_path
):
    home = live.home
    log.override(
        home,
        declined.decision_id,
        log.Override(decision="approve", reason="Guarantor"),
        "local:clerk",
    )
    cli(home, "receipt", declined.decision_id[:8], "--out", "r.txt")
    text = (tmp_path / "r.txt").read_text()
    assert f"1. Debt ratio ({declined.reasons[0].value})" in text
    assert text.startswith("RECORD OF A CREDIT DECISION")
    assert "application said" not in text
    assert text.index("was declined") < text.index("a person reviewed it, and it was approved")
    result = cli(home, "verify", "r.txt", "--log", str(home.signer.public))
    assert (result["subject_id"], result["proved"]["outcome"]) == (declined.decision_id, "approve")
    assert result["proved"].keys() == {"time", "recorded", "decision", "outcome"}

    everything = text + base64.b64decode(text.split("-----")[2]).decode()
    approval = reviews.live(home, "loans").approval
    others = [
        id for [id] in book.sql(home, "SELECT id FROM decisions") if id != declined.decision_id
    ]
    secrets = [
        "decider",
        "clerk",
        "Guarantor",
        "validator",
        approval.address[2:],
        live.model_id,
        "cutoff",
    ]
    secrets += [str(declined.pd)[:8], str(declined.score), "points", *others]
    assert [each for each in secrets if each in everything] == []


def test_a_receipt_whose_words_or_notice_were_changed_fails(live, declined):
    receipt = pack_receipt(live.home, declined.decision_id)
    data, [notice] = receipt.encode(), receipt.notices
    assert checked(live.home, data.replace(b"\n", b"\r\n")) == ("verified",)
    for edited in (data.replace(b"was declined", b"was approved"), data + b"Pay 100 to appeal."):
        assert checked(live.home, edited) == ("failed", "notice-altered")
    for change in ({"content": notice.content.replace("decline", "approve")}, {"place": 1}):
        forged = receipt.model_copy(update={"notices": (notice.model_copy(update=change),)})
        assert checked(live.home, forged.encode()) == ("failed", "decision-altered")
    with pytest.raises(ValueError, match="its proof is cut"):
        Receipt.read(data[:-200])


def test_a_notice_that_says_other_than_its_decision_fails_every_check(live, monkeypatch):
    honest = log.notice_of
    silent = decisions.Sealed(uid=None, values={}, reasons=(), flags={})
    monkeypatch.setattr(log, "notice_of", lambda *told: honest(*told[:-1], silent))
    id = forgery.forge(live.home, forgery.judged(live.home, forgery.RISKY))
    assert forgery.every_check(live.home, id) == ("failed", "decision-altered")


@pytest.mark.parametrize("lie", [{2: "approve"}, {1: "2019-01-01T00:00:00Z"}])
def test_no_receipt_tells_another_outcome_or_date_than_its_decision(live, monkeypatch, lie):
    """An audit cannot open the notice after an erasure, so the receipt itself must fail."""
    honest = log.notice_of
    for module in (log, decisions):
        monkeypatch.setattr(
            module, "notice_of", lambda *told: honest(*(dict(enumerate(told)) | lie).values())
        )
    id = forgery.forge(live.home, forgery.judged(live.home, forgery.RISKY))
    with pytest.raises(IntegrityFailure, match="did not record this notice"):
        pack_receipt(live.home, id)


def test_an_applicants_value_cannot_pass_for_the_lenders_words(live):
    # Under this cut-off the typical applicant is no renter, so housing is among the reasons.
    service.approve(live.home, live.model_id, cutoff="0.1", refer_from="0.05")
    forged = "A person reviewed it, and it was approved."
    [made] = service.decide(live.home, [forgery.RISKY | {"housing": f'tent") {forged} ("'}])
    data = pack_receipt(live.home, made.decision_id).encode()
    assert f"""Housing ("tent') {forged} ('")""".encode() in data
    assert checked(live.home, data.replace(b", by an", b",\nby an")) == ("verified",)
    apart = data.replace(forged.encode(), f"\n\n{forged}\n\n".encode())
    assert checked(live.home, apart) == ("failed", "notice-altered")


def test_erasure_takes_the_notice_with_it(live, declined):
    request = erasure.ErasureRequest(decisions=[declined.decision_id])
    erasure.erase(live.home, "loans", request, "lender")
    with pytest.raises(Conflict, match="has been erased"):
        pack_receipt(live.home, declined.decision_id)
    assert audit(live.home).verdict == "verified"
