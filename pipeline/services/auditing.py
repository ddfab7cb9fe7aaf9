"""An audit of a home as every way in runs it: decisions are replayed, and the result is kept."""

from contextlib import suppress
from dataclasses import replace

from scoretrail.ledger.activity import log
from scoretrail.ledger.audit import audits, past_audits
from scoretrail.ledger.audit.past_audits import PastAudit
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from scoretrail.pipeline.services.deriving.deriver import Deriver


def audit(home: Home, by: str, options: AuditOptions = AuditOptions()) -> PastAudit:
    for checkpoint in options.checkpoints:
        if isinstance(checkpoint, Checkpoint):
            checkpoint.require_whole()
    result = audits.audit(home, replace(options, rescore=Rescorer(), derive=Deriver()))
    id, detail = result.subject_id, f"{result.subject}, {result.verdict}"
    events = [log.Event("audit", id, detail, portfolio=id)]
    if result.period and result.period.sample and result.period.sample.decisions:
        numbers = [each.number for each in result.period.sample.decisions]
        detail = f"in a sample of the period {options.period}"
        events.append(log.Event("read-decision", detail=detail, portfolio=id, decisions=numbers))
    with suppress(Unavailable):  # The verdict may be about that very outage.
        log.note(home, by, *events)
    past = past_audits.remember(home, result, by, options.subject)
    if result.verdict == "verified" and options.subject is None:
        with suppress(Unavailable):
            if failed := past_audits.standing_failures(home):
                limit = (
                    f"Other checks have found failures that this one does not clear, such as "
                    f"{failed[0].finding.code} in {failed[0].finding.subject[:12]}."
                )
                result = result.model_copy(update={"limits": (*result.limits, limit)})
    return past.model_copy(update={"audit": result})
