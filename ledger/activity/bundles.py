"""What handing over a bundle leaves in the activity log."""

from collections.abc import Mapping, Sequence

from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.formats.bundle import Bundle, ProvedPeriod, ProvedSlice, Sample
from scoretrail.ledger.formats.decisions import Sealed
from scoretrail.ledger.verify.bundle import verify
from scoretrail.ledger.verify.trust import Trust


def reads_of(bundle: Bundle) -> list[Event]:
    """The reads of its subject, and of a decision's rows or each record in a model's sample."""
    id, sample = bundle.subject_id, bundle.sample
    if bundle.period:
        return _reads_of_period(id, bundle.period, sample)
    if sample is None:
        detail = f"in the bundle of decision {id[:12]}"
        sealed = bundle.decisions[0].sealed if bundle.decisions else None
        rows = (Event("read-rows", uid, detail) for uid in _links_in(sealed, bundle.slices))
        return [*rows, Event("read-bundle", id)]
    records = verify(bundle, Trust([bundle.checkpoint]), personal=True).proved["sample"]
    assert isinstance(records, list)
    uids = [str(each["uid"]) for each in records if isinstance(each, dict)]
    return [
        *(Event("read-record", uid, f"in a sample of model {id[:12]}") for uid in uids),
        Event("read-bundle", id, f"sample {sample.size}, seed {sample.seed}"),
    ]


def _reads_of_period(id: str, period: ProvedPeriod, sample: Sample | None) -> list[Event]:
    detail = f"in a sample of the period {period.asked}"
    links = (uid for each in period.opened for uid in _links_in(each.sealed, each.slices))
    events = [Event("read-rows", uid, detail) for uid in dict.fromkeys(links)]
    if numbers := [each.number for each in period.opened]:
        events.append(Event("read-decision", detail=detail, portfolio=id, decisions=numbers))
    drawn = f", sample {sample.size}, seed {sample.seed}" if sample else ""
    return [*events, Event("read-bundle", detail=f"the period {period.asked}{drawn}", portfolio=id)]


def _links_in(sealed: str | None, slices: Mapping[str, Sequence[ProvedSlice]]) -> list[str | None]:
    """The UIDs of those whose rows a decision comes with."""
    if not slices:
        return []
    related = Sealed.model_validate_json(sealed or "").related
    shown = (name for name, own in slices.items() if any(each.content for each in own))
    return [related.tables[name].uid for name in shown] if related else []
