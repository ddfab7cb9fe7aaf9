"""The statement that a validator is asked to sign."""

import secrets
from decimal import Decimal

from scoretrail.ledger.decisions import suspension
from scoretrail.ledger.decisions.proposal import Draft, Proposal
from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.evidence import load_evidence, verified_provenance
from scoretrail.ledger.formats.approvals import Policy, Rules, Statement
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.pipeline.services.deciding.profile import profile_at
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.table import table_of


def draft(home: Home, typed: str, proposal: Proposal) -> Draft:
    """An approval is drafted only for a model whose file, report and records match the chain."""
    provenance = verified_provenance(home, typed)
    policy, expiry = None, 0
    if proposal.approve:
        expires = proposal.expiry()
        if expires <= now():
            raise BadInput(
                f"The approval would have expired already, at {expires:%Y-%m-%d %H:%M}Z: the clock "
                f"reads {now():%Y-%m-%d %H:%M}Z."
            )
        home.artefacts.get(provenance.model, "report")
        policy, expiry = _policy(home, provenance, proposal.rules), int(expires.timestamp())
    with home.database.reading() as db:
        sequence = approval_state(db).reviews[provenance.model.id]
    statement = Statement(
        model_id=provenance.model.id,
        report=provenance.model.manifest.report,
        policy=policy,
        note=proposal.note,
        salt=secrets.token_hex(32),
        expiry=expiry,
        sequence=sequence,
    )
    return Draft(
        statement=statement, registry=home.registry, typed_data=statement.typed_data(home.registry)
    )


def _policy(home: Home, provenance: Provenance, rules: Rules) -> Policy:
    predictor = Predictor.of(provenance, home.artefacts.read)
    model, schema = predictor.model, provenance.schema
    current = portfolios.named(home, predictor.portfolio_id).schema
    if objections := suspension.objections(current, provenance.model.manifest):
        raise Conflict(f"{objections[0]} Train again.")
    if unknown := [name for name in rules.wording if name not in schema.names()]:
        raise BadInput(f"The wording names {unknown[0]!r}, but the portfolio has no such column.")
    cutoff = rules.cutoff or Decimal(f"{model.threshold:.4g}")
    if rules.refer_from and rules.refer_from >= cutoff:
        raise BadInput(f"The referral band must start below the cut-off, {cutoff}.")
    with load_evidence(home) as evidence:
        snapshot = snapshots.rebuild(Inspection(evidence), provenance.run.snapshot_id)
    table, _ = table_of(snapshot, [schema.column(name) for name in model.inputs])
    limit = float(rules.refer_from or cutoff)
    profile = profile_at(model, predictor.baseline.origin, model.read(table), limit)
    return Policy(**dict(rules) | {"cutoff": cutoff, "profile": profile})
