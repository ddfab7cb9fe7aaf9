"""Short ways to audit a home and to verify a bundle."""

from scoretrail.ledger.audit import audits
from scoretrail.ledger.verify import bundle as bundles
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.trust import Trust
from scoretrail.pipeline.services.deriving.deriver import Deriver


def audit(home, subject=None, rescore=None, **options):
    return audits.audit(home, AuditOptions(subject, rescore=rescore, derive=Deriver(), **options))


def verify(bundle, *checkpoints, keys=None, links=(), **options):
    return bundles.verify(bundle, Trust(checkpoints, keys, links), **{"personal": True} | options)


def codes(result):
    return result.verdict, *sorted({finding.code for finding in result.findings})
