"""An auditor's commands: `audit`, `lineage` and `reproduce`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.evidence import write_bundle
from scoretrail.api.cli.output import Output, printable, short
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verdicts import STYLES, save, show_audit, show_findings, show_limits
from scoretrail.api.cli.verifier import kept
from scoretrail.api.cli.verifying import Checkpoints, ResultFile
from scoretrail.api.operations import auditing
from scoretrail.ledger.audit.audits import dated
from scoretrail.ledger.errors import BadInput, ScoretrailError, Unavailable
from scoretrail.ledger.queries.lineage import Lineage, LineageStep
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.verdict import Audit, Resumption

if TYPE_CHECKING:
    from scoretrail.pipeline.services.training.job import Reproduction

app = group()


@command(app, "audit", remote=True)
def audit(
    session: Session,
    subject: Annotated[
        str | None, o.argument("[ID]", "Any ID or portfolio; by default the whole ledger.")
    ] = None,
    checkpoint: Checkpoints = None,
    *,
    checks: auditing.AuditChoices,
    resume: Annotated[
        Path | None, o.option("FILE", "Your last result: check only what is newer.")
    ] = None,
    out: ResultFile = None,
    bundle: Annotated[
        Path | None, o.option("FILE", "Also pack the period, with the same sample.")
    ] = None,
) -> None:
    """With --url, the evidence is downloaded and checked on this machine."""
    options = checks.options(subject, kept(session, checkpoint))
    if resume:
        options = replace(options, resume=_resumption(resume))
    if out:
        session.require_writable(out)
    if bundle:
        if options.period is None:
            raise BadInput.of(
                "Only a period is packed here. Give {option.since} or {option.until}."
            )
        if out and out.resolve() == bundle.resolve():
            raise BadInput("The result and the bundle each need a file of their own.")
        session.require_writable(bundle, "bundle")
    try:
        result = _audit(session, options)
    except Unavailable as outage:  # The home itself did not open.
        result = dated(Audit.unavailable(outage), options)
    if out and resume and not result.resume and out.exists() and out.samefile(resume):
        out = out.with_stem(f"{out.stem}.{result.verdict}")
        typer.echo(f"{resume} is unchanged, and this result is in {out}.", err=True)
    if out:
        save(session, result, out)
    if bundle:
        _pack(session, options, result, bundle)
    session.answer(result, show_audit)


def _pack(session: Session, options: AuditOptions, result: Audit, path: Path) -> None:
    """A ledger that has failed may not be fit to pack. Its verdict then matters more."""
    assert options.period
    sample = options.sample
    request = auditing.BundleRequest(
        since=options.period.since.isoformat(),
        until=options.period.until.isoformat(),
        sample=sample.size if sample else 0,
        seed=sample.seed if sample else None,
    )
    try:
        _, size = write_bundle(session, options.subject or "", request, path)
    except ScoretrailError as error:
        if result.verdict == "verified":
            raise
        typer.echo(printable(f"No bundle was written: {error}"), err=True)
    else:
        session.output.say(f"Wrote {path} ({size:,} bytes).")


def _audit(session: Session, options: AuditOptions) -> Audit:
    if session.server:
        from scoretrail.api.remote_audit import audit_remote

        return audit_remote(session.server, options)
    from scoretrail.pipeline.services.auditing import audit

    return audit(session.ledger, session.user, options).audit


def _resumption(path: Path) -> Resumption:
    with Session(None, as_json=False) as reader:  # The result may replace this input.
        return reader.parse(path, 64 << 20, Resumption.of_result)


@command(app, "lineage", remote=True)
def lineage(session: Session, id: Annotated[str, o.argument("ID")]) -> None:
    session.answer(session.run(auditing.show_lineage, id), show_lineage)


@command(app, "reproduce", remote=True)
def reproduce(session: Session, model: o.ModelId) -> None:
    """With --url, it trains on this machine."""
    from scoretrail.api.cli.watchers import RunWatcher
    from scoretrail.pipeline.services.training.reproduction import reproduce

    with session.output.bar() as bar:
        if session.server:
            from scoretrail.api.remote_audit import reproduce_remote

            result = reproduce_remote(session.server, model, RunWatcher(bar))
        else:
            result = reproduce(session.home, model, RunWatcher(bar))
    session.answer(result, _show_reproduction)


def show_lineage(output: Output, lineage: Lineage) -> None:
    rows: list[tuple[object, ...]] = []
    for (kind, table), alike in groupby(lineage.nodes, lambda n: (n.kind, n.facts.get("table"))):
        nodes = list(alike)
        if kind in ("batch", "amendment", "row-batch", "row-amendment") and len(nodes) > 3:
            size = sum(int(str(node.facts["size"])) for node in nodes)
            said = f"{len(nodes):,} batches of {size:,}"
            said = f"{table}: {said} rows" if table else f"{said} records"
            rows.append((kind, "", _blocks(nodes), said))
        else:
            rows += [(kind, short(n.id), _blocks([n]), n.summary) for n in nodes]
    output.table(["Step", "ID", "Block", "What"], rows)


def _blocks(nodes: Sequence[LineageStep]) -> str:
    ends = (str(node.anchor.block) if node.anchor else "pending" for node in (nodes[0], nodes[-1]))
    return "-".join(dict.fromkeys(ends))


def _show_reproduction(output: Output, result: "Reproduction") -> None:
    show_findings(output, result.findings, len(result.findings))
    output.say(f"{result.outcome.upper()}: model {result.model_id}", STYLES[result.verdict])
    if (difference := result.largest_difference) is not None:
        output.say(f"Over {result.rows:,} records, PDs differ by at most {difference:.2g}.")
    output.table(
        ["Library", "Committed", "Installed"],
        [(name, *versions) for name, versions in result.libraries.items()],
    )
    show_limits(output, result.limits)
