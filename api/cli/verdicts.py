"""Verdicts and findings, as a person reads them and files them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scoretrail.api.cli.session import plain

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.api.cli.session import Session
    from scoretrail.ledger.errors import Finding
    from scoretrail.ledger.formats.decisions import Outcome
    from scoretrail.ledger.verify.period_figures import PeriodFigures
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
    if audit.period:
        _show_period(output, audit.period)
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


def _show_period(output: "Output", period: "PeriodFigures") -> None:
    facts: dict[str, object] = {
        "Portfolio": period.portfolio,
        "Period": f"{period}{'' if period.has_ended else ', as far as the evidence goes'}",
        "Decisions": f"{period.decisions:,}: {_by_outcome(period.outcomes)}",
        "Overrides": _by_outcome(period.overrides) if any(period.overrides.values()) else None,
        "Erased": period.erased or None,
    }
    if sample := period.sample:
        replays = Counter(each.replay for each in sample.decisions)
        said = ", ".join(f"{replay} {count:,}" for replay, count in replays.items())
        facts["Sample"] = f"{replays.total():,} by the seed {sample.seed}"
        facts["Replay"] = said
    output.facts(facts)
    output.say(period.completeness)
    for each in period.approvals:
        signer = " ".join(filter(None, [each.approved_by, each.validator]))
        output.say(f"\nApproval {each.review_id[:12]}, signed by {signer}", "bold")
        about = {
            "Approved": each.approved,
            "Expires": each.expires,
            "Decisions": f"{each.decisions:,}: {_by_outcome(each.outcomes)}",
            "Models": ", ".join(f"{model.model_id[:12]} ({model.role})" for model in each.models),
        }
        output.facts({f"  {name}": said for name, said in (*about.items(), *each.policy)})
    output.say()
    for drawn in sample.decisions if sample else ():
        if drawn.personal:
            output.say(f"Decision {drawn.number}: {json.dumps(drawn.personal, ensure_ascii=False)}")


def _by_outcome(counts: Mapping["Outcome", int]) -> str:
    approved, referred, declined = counts["approve"], counts["refer"], counts["decline"]
    return f"{approved:,} approved, {referred:,} referred, {declined:,} declined"


def save(session: "Session", result: "Audit", path: Path) -> None:
    from scoretrail.ledger.files import is_page

    if is_page(path):
        from scoretrail.ledger.audit.page import render

        session.write(path, render(result))
    else:
        session.write(path, json.dumps(plain(result), indent=1) + "\n")


def show_limits(output: "Output", limits: Sequence[str]) -> None:
    output.say("Limits of this verdict:", "bold")
    for limit in limits:
        output.say(f"- {limit}", "yellow")
