"""Audits a home, or any other source of evidence."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.verify.audit import Opening
from typing import Any
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import CHAIN, REGISTRY, Home
from scoretrail.ledger.verify.audit import AuditOptions, run_audit
from scoretrail.ledger.verify.decisions import Rescore
from scoretrail.ledger.verify.evidence import Index, Source
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.verdict import Audit


def audit(
    home: Home, subject: str | None = None, rescore: Rescore | None = None, **options: Any
) -> Audit:
    """Audit a home: the whole ledger, or what `subject` names. See AuditOptions for the rest."""
    if not (home.path / REGISTRY).exists():
        return Audit.unavailable(Unavailable(f"There is no ledger in {home.path} to audit."))
    wanted = AuditOptions(subject, rescore=rescore, **options)
    return run_audit(partial(load_index, home), wanted, partial(_execute, home.path / CHAIN))


def audit_source(opening: Opening, options: AuditOptions) -> Audit:
    """Audit evidence that comes from elsewhere, such as another installation's server."""
    return run_audit(opening, options, partial(_execute, None))


def _execute(stored: Path | None, inspection: Inspection) -> None:
    from scoretrail.ledger.audit.execution import execute_again  # Only a deep audit needs an EVM.

    execute_again(inspection, stored)
