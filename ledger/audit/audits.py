"""Audits a home, or any other source of evidence."""

from functools import partial
from pathlib import Path

from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import CHAIN, REGISTRY, Home
from scoretrail.ledger.verify.audit import AuditOptions, Opening, run_audit
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.verdict import Audit


def audit(home: Home, options: AuditOptions) -> Audit:
    if not (home.path / REGISTRY).exists():
        return Audit.unavailable(Unavailable(f"There is no ledger in {home.path} to audit."))
    return run_audit(partial(load_index, home), options, partial(_execute, home.path / CHAIN))


def audit_source(opening: Opening, options: AuditOptions) -> Audit:
    """Audit evidence that comes from elsewhere, such as another installation's server."""
    return run_audit(opening, options, partial(_execute, None))


def _execute(stored: Path | None, inspection: Inspection) -> None:
    from scoretrail.ledger.audit.execution import execute_again  # Only a deep audit needs an EVM.

    execute_again(inspection, stored)
