"""Write a new release's fixture: cd tests && python -m released.make released/format-N.zip

Its loans are generated, and its keys guard nothing.
"""

import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

from scoretrail.ledger.activity.log import Event, note
from scoretrail.ledger.admin.backups import back_up
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit import witnesses
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure, exports
from scoretrail.ledger.records.period import Period, Vintages
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.committee.exports import export as export_test_rows
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from scoretrail.pipeline.services.validation.validations import validate
from support import book, service
from support.server import start, witnessing


def backup_of(home):
    back_up(home, backup := io.BytesIO())
    return backup.getvalue()


with (
    tempfile.TemporaryDirectory() as scratch,
    Home(Path(scratch, "lender")) as home,
    Home(Path(scratch, "witness")) as witness,
    witnessing(witness, home) as url,
):
    loans, applicants = book.loans(400), book.loans(12, seed=1, start=1000)
    applicants[0] |= {"income": None, "housing": "tent"}
    book.register(home, loans[:300])
    models = [book.train(home, recipe=recipe) for recipe in ("scorecard", "tpot-stack", "auto")]
    steered = {"where": ["income>=15000"], "settings": {"bins": {"debt_ratio": [0.3, 0.6]}}}
    models += [
        book.train(home, **steered),
        book.train(home, recipe="own", settings={"learner": "lightgbm"}),
        recalibrate(home, models[0], RecalibrationRequest(rate="0.1"), "modeller"),
    ]
    book.register(home, [loans[0] | {"income": "777"}, *loans[300:]], amend=True)
    service.enrol(home)
    policy = {"cutoff": "0.4", "refer_from": "0.3", "grades": {"Low": "0", "High": "0.2"}}
    for model in (models[2], models[0]):
        service.approve(home, model, expires="2200-01-01", wording={"income": "Income"}, **policy)
    reviews.retire(home, models[0], "", "validator")
    reviews.roll_back(home, "loans", None, "", "validator")
    made = service.decide(home, applicants, "retry")
    declined = next(each for each in made[2:] if each.decision == "decline")
    log.override(
        home, declined.decision_id, log.Override(decision="approve", reason="Guarantor"), "decider"
    )
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000001"], ["L001001"]]), "lender")
    validate(home, models[0], Vintages(), "validator")
    exports.export(home, "loans", Period(), "auditor")
    export_model(home, models[0], "pmml", "auditor")
    export_test_rows(home, models[0], "auditor")
    rotate(home, "admin")
    witnesses.add(home, url, witness.signer.public.as_witness)
    note(home, "auditor", Event("read-decision", declined.decision_id))

    expected = {
        "applicants": applicants,
        "keys": ["--log", str(home.signer.public), "--witness", str(witness.signer.public)],
        "referrals": sum(each.decision == "refer" for each in made),
        "pds": {
            id: [pd for _, pd in Predictor.open(home, id).score(home, tape_of(applicants))]
            for id in models
        },
        "decisions": [
            each.model_dump(mode="json", include={"decision", "score", "reasons"}) for each in made
        ],
    }
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("expected.json", json.dumps(expected))
        archive.writestr("checkpoint.json", checkpoint(home).model_dump_json())
        archive.writestr(
            "record.bundle", pack(home, lookup.locate(home, "loans", ["L000000"])).encode()
        )
        archive.writestr("model.bundle", pack(home, models[0], Sample(size=3, seed=0)).encode())
        archive.writestr("decision.bundle", pack(home, declined.decision_id).encode())
        archive.writestr("receipt.txt", pack_receipt(home, declined.decision_id).encode())
        archive.writestr("backup.zip", backup_of(home))
        archive.writestr("witness.zip", backup_of(witness))
        audit = start(home, "audit", "--out", result := Path(scratch, "result.json"))
        audit.communicate()
        archive.write(result, result.name)
