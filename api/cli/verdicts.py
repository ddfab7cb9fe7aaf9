"""Verdicts and findings, as a person reads them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.errors import Finding
    from scoretrail.ledger.verify.verdict import Audit

STYLES = {"verified": "bold green", "failed": "bold red", "incomplete": "bold yellow"}
_SHOWN_FINDINGS = 20


def show_findings(output: "Output", findings: Sequence["Finding"], count: int) -> None:
    for finding in findings[:_SHOWN_FINDINGS]:
        output.say(f"{finding.code}  {finding.subject}", "bold")
        output.say(f"  {finding.message}")
        if finding.expected or finding.observed:
            output.say(f"  expected {finding.expected}\n  observed {finding.observed}")
    if count > _SHOWN_FINDINGS:
        others = count - _SHOWN_FINDINGS
        output.say(f"... and {others:,} more findings; --json lists the first thousand.")


def show_audit(output: "Output", audit: "Audit", more: Mapping[str, object] = {}) -> None:
    show_findings(output, audit.findings, audit.finding_count)
    subject = f"{audit.subject} {audit.subject_id or ''}".strip()
    output.say(f"{audit.verdict.upper()}: {subject}", STYLES[audit.verdict])
    counts = ", ".join(f"{kind} {count:,}" for kind, count in audit.checked.items())
    head = f"block {audit.head.block}, {audit.head.hash}" if audit.head else None
    output.facts({"Checked": counts, "Head": head, **more})
    for each in audit.witnessed:
        output.say(
            f"Witnessed by {each.witness} at {each.time:%Y-%m-%d %H:%M:%S}Z, "
            f"when the log had {each.entries:,} entries."
        )
    if audit.newer and not audit.witnessed:
        output.say(f"The history extends the checkpoint at block {audit.newer.checkpoint.block}.")
    show_limits(output, audit.limits)


def show_limits(output: "Output", limits: Sequence[str]) -> None:
    output.say("Limits of this verdict:", "bold")
    for limit in limits:
        output.say(f"- {limit}", "yellow")
