"""How a portfolio decides until its approvals or schema change, and storing those decisions."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

from sqlalchemy import Connection

from scoretrail.ledger.decisions import confirmations, log, suspension
from scoretrail.ledger.decisions.checked_rows import CheckedRows
from scoretrail.ledger.decisions.log import PendingDecision
from scoretrail.ledger.decisions.policy_failures import PolicyFailures
from scoretrail.ledger.decisions.repeats import SHOWN, Histories, Repeats
from scoretrail.ledger.decisions.views import DecisionView, view
from scoretrail.ledger.errors import Conflict, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.approvals import ApprovalEvent, ApprovalState, Review
from scoretrail.ledger.formats.decisions import Applicant, StoredDecision
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.policies import Grid, Policy
from scoretrail.ledger.formats.row_batches import TableVersion
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.tapes.rows import Row

if TYPE_CHECKING:
    from scoretrail.pipeline.services.applicants import Aggregator, SentRows
    from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

_NODE_SECONDS = 3
OTHER_APPLICANTS = "The idempotency key was already used for other applicants."
_NONE_LIVE = "The portfolio has no live model: a validator must approve one."


class Application(NamedTuple):
    """A request, or as much of one as is stored in one transaction."""

    rows: Sequence[Row]
    by: str
    retry_keys: Sequence[str] = ()
    """One for each row, if the request can be sent again."""
    key_past_end: str = ""
    """That which one more applicant would have. Only a longer request can have stored it."""
    legacy_keys: Mapping[str, str] = {}
    """What an earlier release stored in place of each of those keys."""
    check: Callable[[Connection, Application], None] | None = None
    """May refuse it, in the transaction that is about to store it."""
    may_be_mended: bool = False
    """Whether some of its rows may have their decisions already, while others are new."""
    sent: SentRows | None = None

    def only(self, places: Sequence[int]) -> Self:
        """With the rows at these places, and no others."""
        keys = [self.retry_keys[place] for place in places] if self.retry_keys else []
        return self._replace(rows=[self.rows[place] for place in places], retry_keys=keys)


class _Admitted(NamedTuple):
    """What is to be stored of an application."""

    new: Sequence[PendingDecision]
    earlier: Sequence[DecisionView | None]
    """For each row, the decision that it has already."""


@dataclass(frozen=True)
class ServingState:
    home: Home
    portfolio_id: str
    change: int | None
    """The number of the portfolio's last change of service or of schema."""
    review: Entry[Review] | None
    latest: PolicyScorer | None
    """The live approval; or, when there is none, the last one, by which retries are read."""
    went_live: Entry[ApprovalEvent] | None
    refusal: str | None
    """Why no model decides."""
    confirmation: Future[list[str]]
    """The check against the chain. While the node is down or slow, deciding starts without it."""
    failures: PolicyFailures | None
    """Of the latest policy. Another process may find one at any time, so each request asks."""

    @classmethod
    def load(cls, home: Home, portfolio_id: str) -> Self | None:
        """None while an approval or a rollback is stored, but not yet confirmed."""
        # It is slow to import.
        from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

        confirmation, confirmed = _confirmed(home, portfolio_id)
        with home.database.reading() as db:
            if (changes := confirmations.in_force(db, portfolio_id, confirmed)) is None:
                return None
            approvals, review, scorer, failures = ApprovalState(), None, None, None
            for change in changes:
                approvals.apply(change)
                review = approvals.live.get(portfolio_id, review)
            refusal = None if portfolio_id in approvals.live else _NONE_LIVE
            if review:
                retired = approvals.retired[review.id]
                scorer = PolicyScorer.open(entries.Linked(db), review, home.artefacts.read, retired)
                failures = PolicyFailures(home, db, review, retired)
                objections = failures.objections(db)
                if objections and not refusal:
                    refusal = f"{objections[0]} A validator must approve another."
            last, went_live = last_change(db, portfolio_id), approvals.went_live.get(portfolio_id)
        return cls(
            home, portfolio_id, last, review, scorer, went_live, refusal, confirmation, failures
        )

    def is_current(self, change: int | None) -> bool:
        """Not if the portfolio has changed, or the check against the chain has since failed."""
        error = self.confirmation.exception() if self.confirmation.done() else None
        return change == self.change and not isinstance(error, IntegrityFailure)

    def scorer(self, *, retry: bool) -> PolicyScorer:
        """The live model. With `retry`, also one that can now only repeat its answers."""
        if self.review is None or self.latest is None or (self.refusal and not retry):
            raise Conflict(self.refusal or _NONE_LIVE)
        if not retry and (expired := suspension.expired(self.review.manifest, now())):
            raise Conflict(expired)
        return self.latest

    def applicants(self, application: Application) -> list[Applicant]:
        """With their aggregates, if the model has any."""
        return self.aggregator.applicants(application.rows, application.sent)

    @cached_property
    def aggregator(self) -> Aggregator:
        from scoretrail.pipeline.services.applicants import Aggregator  # It is slow to import.

        return Aggregator(self.home, self.scorer(retry=True).intake.related)

    @cached_property
    def grids(self) -> dict[str, Grid]:
        """Of the columns that what-ifs have varied, since finding one reads the training loans."""
        return {}

    def score(self, applicants: Sequence[Applicant]) -> list[PendingDecision]:
        scorer, values = self.scorer(retry=True), [each.values for each in applicants]
        names, uid = scorer.intake.schema.names("key"), self.home.pseudonyms.keyed_record
        keys = ([row.get(name, "") for name in names] for row in values)
        uids = [uid(self.portfolio_id, key) if key and all(key) else None for key in keys]
        return scorer.decide(applicants, uids)

    def record(
        self,
        applications: Sequence[Application],
        scored: Sequence[PendingDecision],
        shown: int = SHOWN,
    ) -> list[list[DecisionView] | Conflict] | None:
        """Store the decisions in one transaction. None if the service has changed meanwhile.

        Each answer tells of up to `shown` earlier decisions.
        """
        results: list[list[DecisionView] | Conflict] = []
        with self.home.database.writing("no-manifest") as db:
            if last_change(db, self.portfolio_id) != self.change:
                return None
            refusal = self.refusal_at(db, time := now())
            uids = [each.sealed.uid for each in scored]
            repeats = Repeats(self.home, db, self.portfolio_id, uids, shown)
            pending_decisions = iter(self.without_silent_shadows(db, scored))
            policy = self.scorer(retry=True).policy
            for group in _groups(applications):
                admitted = [
                    self._admit(db, each, list(islice(pending_decisions, len(each.rows))), refusal)
                    for each in group
                ]
                new = [p for each in admitted if isinstance(each, _Admitted) for p in each.new]
                by, id = group[0].by, self.portfolio_id
                made = iter(log.append(db, id, new, by, time, policy, repeats) if new else ())
                results += [
                    [earlier or next(made) for earlier in each.earlier]
                    if isinstance(each, _Admitted)
                    else each
                    for each in admitted
                ]
        return results

    def without_silent_shadows(
        self, db: Connection, scored: Sequence[PendingDecision]
    ) -> Sequence[PendingDecision]:
        policy = self.scorer(retry=True).policy
        if policy.shadow and self.failures and (silent := self.failures.silent_shadows(db)):
            return [_without_shadows(each, policy, silent) for each in scored]
        return scored

    def refusal_at(self, db: Connection, time: datetime) -> str | None:
        review, on_node = self.review, not self.home.registry.embedded
        assert review
        return (
            self.refusal
            or (self.failures.refusal(db) if self.failures else None)
            or suspension.expired(review.manifest, time)
            or suspension.clock_fault(db, review, self.went_live or review, time)
            or (suspension.behind_node(db, self.portfolio_id, time) if on_node else None)
        )

    def _admit(
        self,
        db: Connection,
        application: Application,
        pending_decisions: list[PendingDecision],
        refusal: str | None,
    ) -> _Admitted | Conflict:
        try:
            if application.check:
                application.check(db, application)
            repeated = self.repeated(db, application)
        except Conflict as conflict:
            return conflict
        keys = application.retry_keys
        if not keys:
            new = pending_decisions
        else:
            pairs = zip(pending_decisions, keys, strict=True)
            new = [pending._replace(retry_key=key) for pending, key in pairs if key not in repeated]
        if new and repeated and not application.may_be_mended:
            return Conflict(OTHER_APPLICANTS)
        if new and refusal:
            return Conflict(refusal)
        return _Admitted(new, list(map(repeated.get, keys)) or [None] * len(new))

    def repeated(self, db: Connection, application: Application) -> dict[str, DecisionView]:
        """By their retry keys, the decisions that its rows have. Another's there is a conflict."""
        if not application.key_past_end:
            return {}
        keys, legacy = [*application.retry_keys, application.key_past_end], application.legacy_keys
        by_stored_key = {key: key for key in keys} | {legacy.get(key, key): key for key in keys}
        earlier = {
            by_stored_key[stored_key]: row
            for stored_key, row in decisions.retried(db, by_stored_key.keys()).items()
            if row.parse()[0].by == application.by
        }
        if not earlier:
            return {}
        if application.key_past_end in earlier:
            raise Conflict(OTHER_APPLICANTS)
        checked = CheckedRows(self.home, db, self.portfolio_id)
        histories = Histories(self.home, db, self.portfolio_id, earlier.values())
        scorer = self.scorer(retry=True)
        sent = None if application.may_be_mended else application.sent
        return {
            key: _repeated(checked, histories, earlier[key], row.values, scorer, sent)
            for row, key in zip(application.rows, application.retry_keys, strict=True)
            if key in earlier
        }


def _groups(applications: Sequence[Application]) -> Iterator[list[Application]]:
    """Those that one statement can store. A retry must find its first try stored."""
    group, keys = list[Application](), set[str]()
    for each in applications:
        own = {*each.retry_keys, each.key_past_end} - {""}
        if group and (each.by != group[0].by or not keys.isdisjoint(own)):
            yield group
            group, keys = [], set()
        group.append(each)
        keys |= own
    yield group


def _without_shadows(pending: PendingDecision, policy: Policy, silent: set[str]) -> PendingDecision:
    if (ruling := pending.sealed.ruling) is None:
        return pending
    pds = zip(policy.shadow, ruling.shadow_pds, strict=True)
    kept = tuple(None if id in silent else pd for id, pd in pds)
    ruling = ruling.model_copy(update={"shadow_pds": kept})
    return pending._replace(sealed=pending.sealed.model_copy(update={"ruling": ruling}))


def last_change(db: Connection, portfolio_id: str) -> int | None:
    return entries.newest_number(db, (ApprovalEvent, SchemaVersion, TableVersion), portfolio_id)


def _confirmed(home: Home, portfolio_id: str) -> tuple[Future[list[str]], list[str]]:
    """The IDs of the changes on chain. If the chain does not answer, those that it last gave."""
    noted, check = confirmations.noted(home, portfolio_id), Future[list[str]]()

    def confirm() -> None:
        try:
            home.relay.check()
            check.set_result([change.id for change in confirmations.confirm(home, portfolio_id)])
        except Exception as error:
            check.set_exception(error)

    threading.Thread(target=confirm, daemon=True).start()
    patience = _NODE_SECONDS if noted and home.backends.node_url else None
    try:
        return check, check.result(patience)
    except (Unavailable, TimeoutError):
        if not noted:
            raise
        return check, noted


def _repeated(
    checked: CheckedRows,
    histories: Histories,
    row: StoredDecision,
    given: Mapping[str, str],
    scorer: PolicyScorer,
    sent: SentRows | None,
) -> DecisionView:
    decision, sealed = checked.open(row)
    if sealed is None:
        raise Conflict("The decision with this idempotency key has been erased.")
    # Another policy may read other columns, so then only those that both read can be compared.
    are_plain = scorer.policy.is_plain and sealed.ruling is None
    reads_the_same = decision.review_id == scorer.review_id or (
        are_plain and decision.model_id == scorer.model_id
    )
    kept = sealed.values
    names = given.keys() | kept if reads_the_same else given.keys() & kept
    if any(given.get(name) != kept.get(name) for name in names):
        raise Conflict("The idempotency key was already used for another applicant.")
    if sent and sealed.related and reads_the_same:
        rows = sent.of(given)
        if any(rows.get(n, b"").decode() != seen.sent for n, seen in sealed.related.tables.items()):
            raise Conflict("The idempotency key was already used with other rows.")
    earlier = histories.earlier(decision, sealed)
    return view(row.id, decision, sealed, checked.policy_of(decision), **earlier)
