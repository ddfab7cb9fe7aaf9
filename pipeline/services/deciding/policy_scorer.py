"""The decision function with the fast scorer: how the service, what-ifs and deep audits decide."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from scoretrail.ledger.decisions.log import PendingDecision
from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.errors import BadInput, IntegrityFailure, Problem
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.deciding.model import OpenModel, Point, Values
from scoretrail.ledger.formats.decision_function import DecisionFunction, shadow_pds
from scoretrail.ledger.formats.decisions import Applicant, Sealed
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.verify.policy_provenance import PolicyProvenance, policy_provenance
from scoretrail.ledger.verify.provenance import Manifests, provenance_of
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.applicants import ABSENT, Aggregator, ModelTables, SentRows
from scoretrail.pipeline.services.intake import Intake, unreadable
from scoretrail.pipeline.services.loans.arrays import arrays_of
from scoretrail.pipeline.services.prediction import Predictor

Read = Callable[[str], bytes | None]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PolicyScorer:
    review_id: str
    named: PolicyProvenance
    predictors: Mapping[str, Predictor]
    """By ID. It lacks the retired models, and any shadow model that could not be opened."""
    retired: frozenset[str] = frozenset()

    @classmethod
    def open(
        cls, manifests: Manifests, review: Entry[Review], read: Read, retired: Collection[str] = ()
    ) -> Self:
        """`retired` are the IDs of the policy's other models that are out of service."""
        if review.manifest.policy is None:
            raise BadInput("The model was rejected.")
        model_id, policy = review.manifest.model_id, review.manifest.policy
        return cls.of(manifests, model_id, policy, read, review.id, retired)

    @classmethod
    def of(
        cls,
        manifests: Manifests,
        model_id: str,
        policy: Policy,
        read: Read,
        review_id: str,
        retired: Collection[str] = (),
    ) -> Self:
        """Also for a policy that nobody has signed."""
        predictors, deciding = {}, {model_id, *policy.segment_model_ids}
        for id in (each for each in (model_id, *policy.other_model_ids) if each not in retired):
            try:
                predictors[id] = Predictor.of(provenance_of(manifests, id), read)
            except (IntegrityFailure, ValueError):
                if id in deciding:
                    raise
                _log.warning("The shadow model %s cannot be opened, and gives no PD.", id[:12])
        unopened = {*policy.other_model_ids} - predictors.keys()
        named = policy_provenance(manifests, model_id, policy, without=unopened)
        return cls(review_id, named, predictors, frozenset(retired))

    @classmethod
    def standing(cls, home: Home, model_id: str) -> Self | None:
        """Under the live policy if that uses the model, or else under its own approval, if any."""
        with home.database.reading() as db:
            approvals = approval_state(db)
            using = (
                live
                for live in approvals.live.values()
                if live.manifest.policy and model_id in live.manifest.policy.other_model_ids
                if model_id not in approvals.retired[live.id]
            )
            if (review := next(using, approvals.standing.get(model_id))) is None:
                return None
            retired = approvals.retired[review.id]
            return cls.open(entries.Linked(db), review, home.artefacts.read, retired)

    @property
    def policy(self) -> Policy:
        return self.named.policy

    @property
    def model_id(self) -> str:
        """That of the model which the policy was signed for."""
        return self.named.main.model.id

    @cached_property
    def intake(self) -> Intake:
        """Only those who are routed to a segment's model must bring its inputs."""
        policy, named, schema = self.policy, self.named, self.named.schema
        deciding = [self.predictors[id] for id in named.deciding_ids(self.retired)]
        shadows = [self.predictors[id] for id in policy.shadow if id in self.predictors]
        inputs = [name for each in deciding for name in each.own_inputs]
        required = [name for name in policy.columns if name in schema.names()]
        required += [named.tables[each.table].table.loan_column for each in policy.aggregates]
        if not policy.segments or policy.routes_by_counter_offer:
            required = [*inputs, *required]
        populations = (policy.population, *(each.population for each in policy.segments))
        limited = [condition.column for each in populations for condition in each]
        protected = schema.names("protected")
        optional = [*inputs, *schema.names("key"), *(n for n in limited if n not in protected)]
        # The borrower is kept so that erasing one finds their applications too.
        optional += schema.names("borrower")
        idle = [*protected, *(name for each in shadows for name in each.own_inputs)]
        idle += [c.column for each in shadows for c in named.models[each.id].population]
        if schema.origination and any(c.known.ground.value == "age" for c in schema.columns):
            idle.append(schema.origination)  # An age is taken on that day.
        needed = named.aggregates_of(named.deciding_ids(self.retired))
        related = ModelTables(
            named.aggregates_of(self.predictors).values(), named.tables, schema, needed
        )
        names = (tuple(dict.fromkeys(each)) for each in (required, optional, idle))
        return Intake(named.input_schema, related, *names)

    def require_inputs(self, rows: Sequence[Row], aggregator: Aggregator, sent: SentRows) -> None:
        """Each applicant must bring the inputs of the model that they are routed to."""
        if not self.policy.segments:
            return
        deciding = self.named.deciding_ids(self.retired)
        inputs = {name for id in deciding for name in self.predictors[id].own_inputs}
        rows, problems = [row for row in rows if not inputs.isdisjoint(row.omitted)], []
        for row, applicant in zip(rows, aggregator.applicants(rows, sent), strict=True):
            route = self.function.rulebook.route(applicant.inputs)
            needed = () if route.is_retired else self.predictors[route.model_id].own_inputs
            whose = f" The segment {route.segment.name!r} needs it" if route.segment else ""
            problems += [
                Problem(row=row.number, column=name, message=ABSENT + (whose and f".{whose}"))
                for name in needed
                if name in row.omitted
            ]
        if problems:
            raise unreadable(problems)

    def decide(
        self, applicants: Sequence[Applicant], uids: Sequence[str | None]
    ) -> list[PendingDecision]:
        inputs = [each.inputs for each in applicants]
        shadows = [self._shadow_pds(id, applicants, inputs) for id in self.policy.shadow]
        answers = self.function.decide(self.function.score(inputs), [*zip(*shadows, strict=True)])
        tell = self.named.teller.tell
        return [
            PendingDecision(
                review_id=self.review_id,
                model_id=answer.model_id,
                pd=answer.pd,
                score=answer.score,
                grade=answer.grade,
                decision=answer.outcome,
                sealed=Sealed(
                    uid=uid,
                    values=applicant.values,
                    related=applicant.related,
                    reasons=answer.reasons,
                    flags=answer.flags,
                    ruling=answer.ruling,
                    told=tell(answer.outcome, answer.reasons, answer.ruling, values),
                ),
            )
            for applicant, values, uid, answer in zip(
                applicants, inputs, uids, answers, strict=True
            )
        ]

    def _shadow_pds(
        self, model_id: str, applicants: Sequence[Applicant], inputs: Sequence[Values]
    ) -> list[float | None]:
        """Whatever goes wrong in a shadow model, it only gives no PD."""
        found: list[float | None] = [None] * len(applicants)
        if (predictor := self.predictors.get(model_id)) is None:
            return found
        needed, tables = frozenset(predictor.own_inputs), predictor.related.tables.keys()
        places = [
            place
            for place, each in enumerate(applicants)
            if needed.isdisjoint(each.lacking)
            and (not tables or (each.related and tables <= each.related.tables.keys()))
        ]
        try:
            population = self.named.models[model_id].population
            pds = shadow_pds(self._models[model_id], population, [inputs[n] for n in places])
        except Exception:
            _log.warning("The shadow model %s failed, and gives no PD.", model_id[:12])
            return found
        for place, pd in zip(places, pds, strict=True):
            found[place] = pd if pd and 0 < pd < 1 else None
        return found

    def trial(self, home: Home, tape: Tape) -> PendingDecision:
        """What one applicant would get. Nothing is recorded."""
        [rows], aggregator = self.intake.chunks(tape), Aggregator(home, self.intake.related)
        self.require_inputs(rows, aggregator, self.intake.sent({}))
        return self.decide(aggregator.applicants(rows, None), [None])[0]

    @cached_property
    def function(self) -> DecisionFunction:
        return DecisionFunction(self.policy, self.model_id, self._models.__getitem__, self.retired)

    @cached_property
    def _models(self) -> dict[str, OpenModel]:
        return {
            id: OpenModel(
                each.spec,
                each.flag_baseline,
                each.schema,
                each.training_rows,
                FastScorer(each.model, each.schema),
            )
            for id, each in self.predictors.items()
        }


@dataclass(frozen=True)
class FastScorer:
    """A `ScoringModel`, as the decision function takes a scorer."""

    model: ScoringModel
    schema: Schema

    def read(self, applicants: Sequence[Values]) -> list[Point]:
        inputs = (column for column in self.schema.columns if column.name in self.model.columns)
        readings = self.model.read(arrays_of(inputs, applicants))
        return list(zip(*(column.tolist() for column in readings.values()), strict=True))

    def pds(self, points: Sequence[Point], without: Collection[str] = ()) -> list[float]:
        model, width = self.model, len(self.model.columns)
        if without:
            features = (
                replace(each, gaps=((),) * len(each.of)) if each.name in without else each
                for each in model.features
            )
            model = replace(model, features=tuple(features))
        rows = np.fromiter(chain.from_iterable(points), float, len(points) * width)
        columns = np.ascontiguousarray(rows.reshape(-1, width).T)
        pds: list[float] = model.pd(dict(zip(model.columns, columns, strict=True))).tolist()
        return pds
