"""Packs what proves a period: every decision's body, and the sealed parts of only the sample."""

from collections.abc import Container, Set

from sqlalchemy import Connection

from scoretrail.ledger.audit.bundles import Packer, proved_manifests, require_sound
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.proofs import anchoring_of, fitting
from scoretrail.ledger.errors import Conflict, TooLarge
from scoretrail.ledger.formats.bundle import (
    MAX_BYTES,
    MAX_DECISIONS,
    BareEvent,
    Bundle,
    OpenedDecision,
    ProvedPeriod,
    Sample,
    WithheldBody,
)
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.decisions import open_decision
from scoretrail.ledger.formats.manifests import NOTHING, Manifest
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries, leaves
from scoretrail.ledger.transparency import excerpts
from scoretrail.ledger.transparency.excerpts import Extent
from scoretrail.ledger.transparency.periods import StoredPeriod
from scoretrail.ledger.transparency.plans import Plan
from scoretrail.ledger.verify.history import Event

_TOO_LARGE = "Pack the period in shorter parts, or audit it with no bundle."


def pack_period(home: Home, name: str, period: DecisionPeriod, sample: Sample | None) -> Bundle:
    """Evidence that would fail its check is an integrity failure, and is not packed."""
    portfolio_id, signed = portfolios.named(home, name).id, checkpoint(home)
    with home.database.reading() as db, fitting(portfolio_id):
        bundle = _pack(home, db, portfolio_id, period, sample, signed)
    if len(bundle.encode()) > MAX_BYTES:
        raise TooLarge(f"The bundle is past the limit of {MAX_BYTES:,} bytes. {_TOO_LARGE}")
    require_sound(bundle)
    return bundle


def _pack(
    home: Home,
    db: Connection,
    portfolio_id: str,
    period: DecisionPeriod,
    sample: Sample | None,
    signed: Checkpoint,
) -> Bundle:
    size = signed.log_head.size if signed.log_head else 0
    stored = StoredPeriod(db, portfolio_id, period, size)
    if len(stored.numbers) > MAX_DECISIONS:
        raise TooLarge(f"A bundle holds at most {MAX_DECISIONS:,} decisions. {_TOO_LARGE}")
    plan = Plan(db, [stored.opening.id, *(batch.id for batch in stored.batches)])
    packer, drawn = Packer(home, db, plan), stored.drawn(sample) if sample else []
    bodies = _bodies(stored, plan, {row.number for row in drawn})

    later = stored.later_leaves()
    bare = {leaf.manifest_id for leaf in later} | ({stored.before.id} if stored.before else set())
    opened, model_ids = [], set[str]()
    for row in drawn:
        decision, sealed = row.parse()
        if sealed:
            model_ids.update(packer.replaying(decision, sealed))
        elif row.erasure is not None:  # Its manifest's reason could speak of other applicants.
            bare.add(entries.linked(db, Manifest, row.erasure).id)
        opened.append(
            OpenedDecision(
                number=row.number,
                salt=row.salt.hex() if row.salt else None,
                sealed=row.sealed.decode() if row.sealed else None,
                slices=packer.stated(decision, sealed) if sealed else {},
            )
        )
    files = packer.models(sorted(model_ids))
    plan.require_readable()

    others = _events(home, db, bare - plan.entries.keys())
    anchoring, events = anchoring_of(home, db, signed, [*plan.entries.values(), *others.values()])
    standing = {event.leaf.position for event in events.values() if event.leaf}
    undone = [leaf for leaf in later if leaf.position not in standing]
    [last] = leaves.proved(db, [stored.last_leaf()], size)
    proved = ProvedPeriod(
        asked=period,
        bodies=bodies,
        opened=tuple(opened),
        events=tuple(
            BareEvent(id=id, kind=others[id].kind, **dict(events[id]))
            for id in sorted(others, key=lambda id: (events[id].block, id))
        ),
        undone=tuple(leaves.proved(db, undone, size)),
        last_leaf=last,
        setbacks=[each for each in leaves.state(db).times.setbacks if each.block <= last.block],
    )
    return Bundle(
        format="scoretrail/bundle/2",
        subject="period",
        subject_id=portfolio_id,
        **dict(anchoring),
        manifests=proved_manifests(db, {id: events[id] for id in plan.entries}),
        records=(),
        decisions=(),
        artefacts=files,
        sample=sample,
        period=proved,
        digest=NOTHING,
    ).with_digest()


def _events(home: Home, db: Connection, ids: Set[str]) -> dict[str, Event]:
    """From the chain, since the log also has other installations' schemas, which no store has."""
    history = excerpts.history(home, db, Extent(ids), home.chain.head())
    return {id: event for id, event in (history.events | history.foreign).items() if id in ids}


def _bodies(
    stored: StoredPeriod, plan: Plan, drawn: Container[int]
) -> dict[str, tuple[str | WithheldBody, ...]]:
    """By batch. An override may name an earlier approval than its batch does, which is planned."""
    bodies, review_ids = {}, set[str]()
    for batch in stored.batches:
        own: list[str | WithheldBody] = []
        for row in stored.rows(batch):
            decision, _ = open_decision(row.id, row.body, salt=None, content=None)
            review_ids.add(decision.review_id)
            if decision.pd is None or row.number in drawn:
                own.append(row.body.decode())
            elif decision.notice:
                own.append(WithheldBody.of(row.body))
            else:
                raise Conflict(
                    f"Decision number {row.number:,} was made by release 0.1.0, and cannot be "
                    "proved without disclosing its PD, although it is not in the sample. Audit "
                    "this period with no bundle."
                )
        bodies[batch.id] = tuple(own)
    plan.add_entries(review_ids)
    return bodies
