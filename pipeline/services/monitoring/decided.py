"""A period's decisions as a table, each with the segment that its applicant belongs to."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pandas as pd
from sqlalchemy import Connection

from scoretrail.ledger.decisions.checked_rows import CheckedRows
from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.criteria import Criterion, all_hold
from scoretrail.ledger.formats.deciding.rulebook import Route
from scoretrail.ledger.formats.decisions import Decision, Sealed
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.decisions import require_unchanged
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.policy_provenance import scored_shadows
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.loans.protected import ProtectedColumns
from scoretrail.pipeline.services.monitoring.routing import is_knocked_out

FEWEST = 20
"""Decisions that count together or not at all, for a reader who may not see single ones."""
UNKNOWN = -1
"""The part of an erased decision under a policy with segments. Its segment went with its inputs."""
_CHUNK = 1000
_BLOCK, _SEGMENTS_BLOCK = 1000, 10_000
"""Runs start anew after so many decisions. A small segment needs longer to fill one."""
Made = tuple[str, Decision, Sealed | None]
"""A decision with its ID, and with its personal part unless that has been erased."""


class Part(NamedTuple):
    """A model, and the applicants whom it gets. Policies that share one share its decisions."""

    model_id: str
    when: tuple[Criterion, ...] = ()
    unless: frozenset[tuple[Criterion, ...]] = frozenset()
    """The conditions of the segments that come before."""

    @classmethod
    def of(cls, policy: Policy, route: Route) -> "Part":
        earlier = frozenset(each.when for each in policy.segments[: route.place])
        return cls(route.model_id, route.segment.when if route.segment else (), earlier)


class Scope(NamedTuple):
    """Which decisions to read."""

    parts: Sequence[Part] = ()
    current: Approval | None = None
    """The approval whose rules are counted."""
    first: int = 1
    start: datetime.datetime = datetime.datetime.min.replace(tzinfo=datetime.UTC)
    end: datetime.datetime = datetime.datetime.max.replace(tzinfo=datetime.UTC)
    fewest: int = 0
    """A part's decisions count only in fixed runs of so many."""
    last: int | None = None
    """The number of the last decision, or override, to read."""
    read: Callable[[int, Sequence[Mapping[str, str]]], Readings] | None = None
    """Reads a part's inputs as its model does."""


class _Line(NamedTuple):
    id: str
    number: int
    time: datetime.datetime
    review_id: str
    part: int
    """Its place in the scope."""
    pd: float | None
    decision: str
    uid: str | None = None
    erased: bool = True
    flags: Collection[str] = ()
    diverted: bool = False
    """Its segment's model was retired, so its PD is another model's."""
    judged: bool = True
    """Whether it counts for the model's stability and performance."""
    passes: bool = False
    """No rule stood in the way of an approval."""
    under_cutoff: bool = False
    above_limit: bool = False
    rule: str | None = None
    met: Collection[str] = ()
    blank: Collection[str] = ()
    shadows: Mapping[str, float] | None = None


class Period(NamedTuple):
    """The decisions that count. Overrides are not among them, but show in their `final` outcome."""

    made: pd.DataFrame
    """With the columns of a `_Line`, and `final` and `overridden`."""
    protected: pd.DataFrame
    """The applicants' groups, in the same order."""
    readings: Mapping[int, pd.DataFrame]
    """By part, the inputs of those that are judged and not erased, indexed as `made` is."""
    routed_otherwise: int
    """How many more these models made in the period, under policies with other segments."""


def approvals_of(db: Connection, portfolio_id: str) -> dict[str, Approval]:
    """By ID, oldest first, and each as it was signed: with no model retired."""
    found = map(Approval.of, entries.find(db, Review, portfolio_id=portfolio_id))
    return {each.id: each for each in found if each}


def parts_of(approval: Approval) -> list[Part]:
    return [Part.of(approval.policy, route) for route in approval.rulebook.routes]


def read_period(
    home: Home, portfolio: Portfolio, approvals: Mapping[str, Approval], scope: Scope
) -> Period:
    """With `fewest`, two answers never differ by fewer decisions than that.

    Subtracting one from the other then shows no single decision.
    """
    first = scope.first
    if scope.fewest:
        first -= (first - 1) % max(map(_block, scope.parts), default=_BLOCK)
    with load_evidence(home, Extent(decisions=[(portfolio.id, first, END)])) as evidence:
        require_unchanged(Inspection(evidence), portfolio.id, first)
    reader, columns = _Reader(approvals, scope), ProtectedColumns(portfolio.schema)
    readings = defaultdict[int, list[pd.DataFrame]](list)
    lines, groups = list[_Line](), [columns.read([])]
    counted = reader.lines(_made(home, portfolio.id, first, scope.last))
    while chunk := list(islice(counted, _CHUNK)):
        groups.append(columns.read([sealed.values if sealed else {} for _, sealed in chunk]))
        judged = defaultdict[int, dict[int, Mapping[str, str]]](dict)
        for line, sealed in chunk:
            if line.judged and sealed:
                judged[line.part][len(lines)] = sealed.inputs
            lines.append(line)
        if scope.read:
            for part, inputs in judged.items():
                read = scope.read(part, list(inputs.values()))
                readings[part].append(pd.DataFrame(read, list(inputs)))
    if scope.fewest and reader.is_any_in_period and not lines:
        raise Conflict(
            f"No run of {scope.fewest} decisions ends in this period, and figures of fewer would "
            "show single applicants. Choose a longer period, or ask someone who may read decisions."
        )
    flags = [name for name, type_ in _Line.__annotations__.items() if type_ is bool]
    made = pd.DataFrame(lines, columns=_Line._fields).astype(dict.fromkeys(flags, bool))
    made["pd"] = made["pd"].astype(float)  # An erased decision has none.
    made["final"] = [reader.overrides.get(line.id, line.decision) for line in lines]
    made["overridden"] = made["id"].isin(reader.overrides)
    days = pd.to_datetime(made["time"], utc=True).dt.tz_localize(None).dt.floor("D")
    protected = columns.grouped(pd.concat(groups, ignore_index=True), days)
    made = made.sort_values("number")
    return Period(
        made,
        protected.dropna(axis=1, how="all").loc[made.index],
        {part: pd.concat(own) for part, own in readings.items()},
        reader.routed_otherwise - reader.routed_otherwise % (scope.fewest or 1),
    )


def _block(part: Part) -> int:
    return _SEGMENTS_BLOCK if part.when or part.unless else _BLOCK


def _made(home: Home, portfolio_id: str, start: int, last: int | None) -> Iterator[Made]:
    with home.database.reading() as db:
        checked = CheckedRows(home, db, portfolio_id)
        end = 1 + (decisions.issued(db).get(portfolio_id, 0) if last is None else last)
        for first in range(start, end, _CHUNK):
            for row in decisions.numbered(db, portfolio_id, first, min(_CHUNK, end - first)):
                # The caller has checked those that are in batches against the chain.
                yield row.id, *(row.parse() if row.batch else checked.open(row))


class _Reader:
    def __init__(self, approvals: Mapping[str, Approval], scope: Scope) -> None:
        self._approvals, self._scope = approvals, scope
        self._model_ids = {part.model_id for part in scope.parts}
        self._blocks = dict(enumerate(map(_block, scope.parts))) | {UNKNOWN: _SEGMENTS_BLOCK}
        places = {part: place for place, part in reversed(list(enumerate(scope.parts)))}
        self._places = {id: list(map(places.get, parts_of(each))) for id, each in approvals.items()}
        """By an approval's ID, the place in the scope of each of its routes."""
        self._columns = {id: each.policy.columns for id, each in approvals.items()}
        rules = scope.current.policy.rules if scope.current else None
        self._other_rules = {id for id, each in approvals.items() if each.policy.rules != rules}
        self.overrides: dict[str, str] = {}
        self.is_any_in_period, self.routed_otherwise = False, 0

    def lines(self, made: Iterable[Made]) -> Iterator[tuple[_Line, Sealed | None]]:
        """Each has the time of the last in its run. An unfinished run is left out."""
        scope, runs = self._scope, defaultdict[object, list[tuple[Made, Route | None]]](list)
        for each in made:
            _, decision, sealed = each
            if decision.overrides:
                self.overrides[decision.overrides] = decision.decision
                continue
            (route, part), time = self._place(decision, sealed), decision.time
            is_in_period = scope.start <= time <= scope.end
            if part is None:
                self.routed_otherwise += is_in_period and self._is_of_other_segments(decision)
                continue
            self.is_any_in_period |= is_in_period
            key = part, decision.model_id, (decision.number - 1) // self._blocks[part]
            runs[key].append((each, route))
            if len(runs[key]) >= scope.fewest:
                run = runs.pop(key)
                if is_in_period:
                    yield from ((self._line(own, way, part, time), own[2]) for own, way in run)

    def _place(self, decision: Decision, sealed: Sealed | None) -> tuple[Route | None, int | None]:
        """The route that the applicant has while no model is retired, and its part."""
        if (approval := self._approvals.get(decision.review_id)) is None:
            return None, None
        book, places = approval.rulebook, self._places[approval.id]
        if not approval.policy.segments:
            return book.routes[0], places[0]
        if sealed is None or sealed.ruling is None:
            own = (places[r.place] for r in book.routes if r.model_id == decision.model_id)
            return None, UNKNOWN if any(place is not None for place in own) else None
        if sealed.ruling.retired:
            route = book.route(sealed.inputs)
        else:
            named = (
                r for r in book.routes if r.segment and r.segment.name == sealed.ruling.segment
            )
            route = next(named, book.routes[-1])
        return route, places[route.place]

    def _is_of_other_segments(self, decision: Decision) -> bool:
        places = self._places.get(decision.review_id, ())
        is_current = self._scope.current and places == self._places[self._scope.current.id]
        return decision.model_id in self._model_ids and not is_current

    def _line(self, made: Made, route: Route | None, part: int, time: datetime.datetime) -> _Line:
        id, decision, sealed = made
        line = _Line(
            id, decision.number, time, decision.review_id, part, decision.pd, decision.decision
        )
        if sealed is None or route is None:
            return line
        line = line._replace(uid=sealed.uid, erased=False, flags=tuple({*sealed.flags.values()}))
        approval, current = self._approvals[decision.review_id], self._scope.current
        policy, ruling, values = approval.policy, sealed.ruling, sealed.inputs
        hits = hits_now = approval.rulebook.hits(values)
        if current and approval.id in self._other_rules:
            hits_now = current.rulebook.hits(values)  # The baseline goes by today's knock-outs.
        collected = set[str]()
        if hits_now.blank:
            collected.update(values, route.policy.profile, self._columns[approval.id])
        is_out = is_knocked_out(hits_now, collected)
        if ruling is None:
            return line._replace(judged=not is_out)
        lenient = (rule for rule in policy.rules if rule.if_blank == "pass")
        untold = (rule for rule in lenient if all_hold(rule.when, values, policy.codes) is None)
        diverted = route.model_id in ruling.retired
        return line._replace(
            diverted=diverted,
            judged=not (diverted or is_out),
            passes=not hits,
            under_cutoff=route.policy.outcome(decision.pd or 1) == "approve",
            above_limit=decision.decision == "decline" and ruling.offer is not None,
            rule=ruling.rule,
            met=tuple(rule.name for rule in hits.met),
            blank=tuple(rule.name for rule in (*hits.blank, *untold)),
            shadows=scored_shadows(policy, ruling) or None,
        )
