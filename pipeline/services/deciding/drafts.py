"""The statement that a validator is asked to sign."""

import secrets

from scoretrail.ledger.decisions import suspension
from scoretrail.ledger.decisions.proposal import Draft, Input, Proposal
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.evidence import load_evidence, of_snapshot, verified_provenance
from scoretrail.ledger.formats.approvals import Policy, Review, Rules, Statement
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.descriptions import notes_on
from scoretrail.ledger.store import entries
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.pipeline.evaluation.effects import shape_of
from scoretrail.pipeline.services.deciding.profile import profile_at
from scoretrail.pipeline.services.deciding.reasons import alike_columns
from scoretrail.pipeline.services.loans.table import table_of
from scoretrail.pipeline.services.prediction import Predictor


def draft(home: Home, typed: str, proposal: Proposal) -> Draft:
    """An approval is drafted only for a model whose file, report and records match the chain."""
    provenance = verified_provenance(home, typed)
    policy, expiry = None, 0
    with home.database.reading() as db:
        earlier = entries.find(db, Review, parent_id=provenance.model.id)
    if proposal.approve:
        expires = proposal.expiry()
        if expires <= now():
            raise BadInput(
                f"The approval would have expired already, at {expires:%Y-%m-%d %H:%M}Z: the clock "
                f"reads {now():%Y-%m-%d %H:%M}Z."
            )
        home.artefacts.get(provenance.model, "report")
        last = earlier[-1].manifest.policy if earlier else None
        policy, expiry = (
            _policy(home, provenance, _renewed(last, proposal.rules)),
            int(expires.timestamp()),
        )
    statement = Statement(
        model_id=provenance.model.id,
        report=provenance.model.manifest.report,
        policy=policy,
        note=proposal.note,
        salt=secrets.token_hex(32),
        expiry=expiry,
        sequence=len(earlier),
    )
    return Draft(
        statement=statement,
        registry=home.registry,
        typed_data=statement.typed_data(home.registry),
        inputs=inputs_of(home, provenance) if proposal.approve else (),
    )


def inputs_of(home: Home, provenance: Provenance) -> tuple[Input, ...]:
    model = Predictor.of(provenance, home.artefacts.read).model
    schema = with_all_facts(provenance.trained.schema)
    return tuple(
        Input(
            column=name,
            kind=column.kind,
            direction=shape_of(model, column),
            codes=column.special if column.kind == "number" else (),
            facts=notes_on(schema.column(name), schema),
        )
        for name, column in model.columns.items()
    )


def _renewed(last: Policy | None, given: Rules) -> Rules:
    """The model's last policy, with what the validator gives in place of its own."""
    kept = last.model_dump(include=set(Rules.model_fields)) if last else {}
    rules = kept | given.model_dump(exclude_unset=True)
    rules["cutoff"] = given.cutoff or kept.get("cutoff")
    if rules["cutoff"] is None:
        raise BadInput(
            "A model's first approval needs a cut-off. Choose one from the report's table of "
            "cut-offs, and give it as --cutoff 0.25 or --cutoff 25%."
        )
    if rules.get("refer_from") and rules["refer_from"] >= rules["cutoff"]:
        raise BadInput(
            f"The referral band starts at {rules['refer_from']}, which must be below the cut-off, "
            f"{rules['cutoff']}. Give another --refer-from, or `--refer-from none`."
        )
    return Rules.model_validate(rules)


def _policy(home: Home, provenance: Provenance, rules: Rules) -> Policy:
    predictor = Predictor.of(provenance, home.artefacts.read)
    model, schema = predictor.model, provenance.schema
    current = portfolios.named(home, predictor.portfolio_id).schema
    if objections := suspension.objections(current, provenance.model.manifest):
        raise Conflict(f"{objections[0]} Train again.")
    if unknown := [name for name in rules.wording if name not in schema.names()]:
        raise BadInput(f"The wording names {unknown[0]!r}, but the portfolio has no such column.")
    with load_evidence(home, of_snapshot(provenance)) as evidence:
        snapshot = snapshots.rebuild(Inspection(evidence), provenance.run.snapshot_id)
    table, _ = table_of(snapshot, [schema.column(name) for name in model.inputs])
    readings, limit = model.read(table), float(rules.refer_from or rules.cutoff or 1)
    profile = profile_at(model, predictor.baseline.origin, readings, limit)
    alike = alike_columns(model, readings)
    # A limit on dates, or on a column that only marks a sample, says nothing about applicants.
    excluded = provenance.trained.run.settings.get("exclude")
    known = (c for c in schema.columns if c.role in ("feature", "protected") and c.type != "date")
    columns = {c.name for c in known} - {*(excluded if isinstance(excluded, list) else ())}
    population = tuple(each for each in predictor.population if each.column in columns)
    return Policy(**dict(rules), profile=profile, version=2, alike=alike, population=population)
