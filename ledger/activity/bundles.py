"""What handing over a bundle leaves in the activity log."""

from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.formats.bundle import Bundle
from scoretrail.ledger.verify.bundle import verify
from scoretrail.ledger.verify.trust import Trust


def reads_of(bundle: Bundle) -> list[Event]:
    """The reads of its subject, and of each record in a model's sample."""
    id, sample = bundle.subject_id, bundle.sample
    if sample is None:
        return [Event("read-bundle", id)]
    records = verify(bundle, Trust([bundle.checkpoint]), personal=True).proved["sample"]
    assert isinstance(records, list)
    uids = [str(each["uid"]) for each in records if isinstance(each, dict)]
    return [
        *(Event("read-record", uid, f"in a sample of model {id[:12]}") for uid in uids),
        Event("read-bundle", id, f"sample {sample.size}, seed {sample.seed}"),
    ]
