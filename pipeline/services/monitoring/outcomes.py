"""The outcomes of decided loans, as far as those are old enough to judge a model by."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd

from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.facts import NO_FACTS
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.maturity import TOO_YOUNG
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.row_batches import TableVersion
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import LoanOutcome, TableOutcomes, Target
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.doubts import about_undone_defaults, doubts
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.related.targets import observation_of
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import trained_on
from scoretrail.ledger.verify.records import RecordVerifier
from scoretrail.ledger.verify.tables import TableVerifier
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.figures import Performance
from scoretrail.pipeline.services.prediction import Predictor

_DECIDED = Column(name="(day of the decision)", role="date", facts=NO_FACTS)


class LoanOutcomes(NamedTuple):
    mature: int = 0
    too_young: int = 0
    performance: Performance | None = None
    doubts: tuple[str, ...] = ()
    """What must be said of the outcomes before they can judge the model."""
    overstatement: str | None = None
    """An alert for PDs so high that there are too few defaults to measure performance by."""


class Loans(NamedTuple):
    outcomes: Mapping[str, bool] = {}
    """By UID. Loans that the model was trained on have none."""
    booked: Set[str] = frozenset()
    too_young: int = 0
    doubts: tuple[str, ...] = ()
    trained_on: Mapping[str, Set[str]] = {}
    """By a shadow model's ID, the UIDs of those that it was trained on."""


def loans_of(
    home: Home, predictor: Predictor, made: pd.DataFrame, shadow_ids: Sequence[str] = ()
) -> Loans:
    """What became of the decided applicants, by the model's own definition of a default."""
    days = {
        bytes.fromhex(uid): f"{time:%Y-%m-%d}"
        for uid, time in _keyed(made)[["uid", "time"]].to_numpy()
    }
    return _mature_outcomes(home, predictor, days, shadow_ids) if days else Loans()


def _keyed(made: pd.DataFrame) -> pd.DataFrame:
    return made[made["uid"].notna()].drop_duplicates("uid", keep="last")


def outcomes_of(
    predictor: Predictor,
    policy: Policy | None,
    loans: Loans,
    made: pd.DataFrame,
    protected: pd.DataFrame,
) -> LoanOutcomes:
    """Each loan counts once, by its last decision, with the PD that it was given then."""
    keyed = _keyed(made)
    if keyed.empty:
        return LoanOutcomes()
    outcomes, booked, too_young, doubted, _ = loans
    rows = keyed[keyed["uid"].isin(outcomes)]
    bad, pds = rows["uid"].map(outcomes).to_numpy(np.int64), rows["pd"].to_numpy(float)
    declined = (rows["final"] == "decline").to_numpy(bool)
    applied = keyed["pd"].to_numpy(float)
    lent = applied[keyed["uid"].isin(booked)]
    below = assessment.cut_at(
        assessment.limits_of(policy),
        booked=lambda limit: np.sum(lent < limit),
        applied=lambda limit: np.sum(applied < limit),
    )
    result = assessment.performance_of(
        predictor, policy, bad, pds, declined, protected.loc[rows.index], below
    )
    overstatement = None if result else assessment.overstatement(bad, pds, below)
    return LoanOutcomes(len(rows), too_young, result, doubted, overstatement)


def _mature_outcomes(
    home: Home, predictor: Predictor, days: dict[bytes, str], shadow_ids: Sequence[str]
) -> Loans:
    extent = Extent(rows=[uid.hex() for uid in days], erasures=[predictor.portfolio_id])
    with load_evidence(home, extent) as evidence:
        inspection = Inspection(evidence)
        newest = evidence.history.of("schema", portfolio_id=predictor.portfolio_id)[-1]
        schema = inspection.require(newest.id, SchemaVersion).manifest.definition
        seen = trained_on(inspection, predictor.id, days.keys())
        shadows = {
            id: {uid.hex() for uid in trained_on(inspection, id, days.keys())} for id in shadow_ids
        }
        contents = RecordVerifier(inspection, predictor.portfolio_id).contents(days.keys() - seen)
    schema = with_all_facts(schema)
    loans = {uid: orjson.loads(versions[-1]) for uid, versions in contents.items()}
    undone = sum(
        any(schema.is_bad(orjson.loads(content)) for content in versions[:-1])
        for uid, versions in contents.items()
        if not schema.is_bad(loans[uid])
    )
    loans = {uid: loan for uid, loan in loans.items() if schema.standing(loan) != "not-booked"}
    booked = {uid.hex() for uid in (*loans, *seen)}
    if isinstance(predictor.horizon, Target):
        found = _by_table(home, predictor.portfolio_id, predictor.horizon, schema, loans)
        judged = {uid.hex(): each.is_bad for uid, each in found.items() if not each.left_out}
        young = sum(each.left_out == TOO_YOUNG for each in found.values())
        return Loans(judged, booked, young, (), shadows)
    if schema.origination is None:
        schema = schema.model_copy(update={"columns": (*schema.columns, _DECIDED)})
        loans = {uid: values | {_DECIDED.name: days[uid]} for uid, values in loans.items()}
    ages = LoanAges(schema, loans.values())
    maturity = predictor.maturity(ages) if loans else None
    outcomes, too_young = dict[str, bool](), 0
    for uid, values in loans.items():
        if maturity is None:
            if (bad := schema.is_bad(values)) is not None:
                outcomes[uid.hex()] = bad
        elif reason := maturity.reason_to_leave_out(schema, values):
            if reason == TOO_YOUNG:
                too_young += 1
        else:
            outcomes[uid.hex()] = maturity.is_bad(schema, values)
    about_undone = about_undone_defaults(schema, undone, sum(outcomes.values()))
    doubted = tuple(filter(None, [*doubts(ages, maturity), about_undone])) if outcomes else ()
    return Loans({} if doubted else outcomes, booked, too_young, doubted, shadows)


def _by_table(
    home: Home,
    portfolio_id: str,
    target: Target,
    schema: Schema,
    loans: Mapping[bytes, Mapping[str, str]],
) -> dict[bytes, LoanOutcome]:
    """By the model's own definition, and the table's verified rows as they are now."""
    if not loans:
        return {}
    with load_evidence(home, Extent(records={portfolio_id: END})) as evidence:
        inspection = Inspection(evidence)
        verifier = TableVerifier(inspection, portfolio_id)
        [verified] = [
            verifier.table_at(state)
            for state in verifier.states(END)
            if inspection.require(state.version_id, TableVersion).manifest.name == target.table
        ]
    observed = observation_of(target, schema, {target.table: verified}, now().date())
    by_table = TableOutcomes(target, verified.table, verified.rows)
    return {uid: by_table.outcome(observed, schema, values) for uid, values in loans.items()}
