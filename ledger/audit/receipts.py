"""Packs an applicant's receipt. It holds no manifest, so it names no person, model or policy."""

from hashlib import sha256

from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.proofs import anchoring_of, fitting, in_batch
from scoretrail.ledger.decisions.families import family_of
from scoretrail.ledger.errors import Conflict, IntegrityFailure
from scoretrail.ledger.formats.decisions import opened_notice
from scoretrail.ledger.formats.receipt import ProvedNotice, Receipt
from scoretrail.ledger.home import Home
from scoretrail.ledger.store.subjects import get_decision
from scoretrail.ledger.verify.receipt import verify_receipt
from scoretrail.ledger.verify.trust import Trust


def pack_receipt(home: Home, typed: str) -> Receipt:
    """Of a decision with its overrides, by the ID of any of them."""
    signed = checkpoint(home)
    with home.database.reading() as db, fitting((asked := get_decision(db, typed)).id):
        told, batches = [], []
        for row in family_of(db, asked):
            decision, sealed = row.parse()
            if sealed is None or row.salt is None:
                raise Conflict("The decision has been erased, and its notice with it.")
            if decision.notice is None:
                raise Conflict(
                    "The decision was made by release 0.1.0, which did not record a notice apart "
                    "from the rest. Only its bundle can prove it."
                )
            (batch, path), (salt, content) = (
                in_batch(db, row),
                opened_notice(row.body, sealed, row.salt),
            )
            batches.append(batch)
            told.append(
                {
                    "content": content.decode(),
                    "salt": salt.hex(),
                    "body_hash": sha256(row.body).hexdigest(),
                    "place": row.number - batch.manifest.first,
                    "path": path,
                    "batch_id": batch.id,
                }
            )
        anchoring, events = anchoring_of(home, db, signed, batches)
        notices = [
            ProvedNotice.model_validate(each | dict(events[batch.id]))
            for each, batch in zip(told, batches, strict=True)
        ]
        receipt = Receipt(format="scoretrail/receipt/1", notices=notices, **dict(anchoring))
    if (result := verify_receipt(receipt, receipt.text(), Trust([signed]))).verdict == "failed":
        raise IntegrityFailure(result.findings)
    return receipt
