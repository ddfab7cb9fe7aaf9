"""Audits a home, or any other source of evidence."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.evidence import load_index
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import CHAIN, REGISTRY, Home
from scoretrail.ledger.verify.audit import AuditOptions, run_audit
from scoretrail.ledger.verify.decisions import Rescore
from scoretrail.ledger.verify.evidence import Index, Source
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.verdict import Audit


def audit(
    home: Home,
    subject: str | None = None,
    rescore: Rescore | None = None,
    *,
    checkpoints: Sequence[Checkpoint] = (),
    deep: bool = False,
) -> Audit:
    """Audit a home: the whole ledger, or what `subject` names."""
    if not (home.path / REGISTRY).exists():
        return Audit.unavailable(Unavailable(f"There is no ledger in {home.path} to audit."))
    options = AuditOptions(subject, checkpoints, deep, rescore)
    return run_audit(
        partial(load_index, home, wait=True), options, partial(_execute, home.path / CHAIN)
    )


def audit_source(
    opening: Callable[[], AbstractContextManager[tuple[Index, Source]]], options: AuditOptions
) -> Audit:
    """Audit evidence that comes from elsewhere, such as another installation's server."""
    return run_audit(opening, options, partial(_execute, None))


def _execute(stored: Path | None, inspection: Inspection) -> None:
    from scoretrail.ledger.audit.execution import execute_again  # Only a deep audit needs an EVM.

    execute_again(inspection, stored)
