"""An audit of a home as every way in runs it: decisions are replayed, and the result is kept."""

from dataclasses import replace

from scoretrail.ledger.audit import audits, past_audits
from scoretrail.ledger.audit.past_audits import PastAudit
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.pipeline.services.deciding.rescoring import Rescorer


def audit(home: Home, by: str, options: AuditOptions = AuditOptions()) -> PastAudit:
    for checkpoint in options.checkpoints:
        if isinstance(checkpoint, Checkpoint):
            checkpoint.require_whole()
    result = audits.audit(home, replace(options, rescore=Rescorer()))
    return past_audits.remember(home, result, by, options.subject)
