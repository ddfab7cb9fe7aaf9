"""Whether an installation can do its work, and how much of that is waiting."""

from scoretrail.ledger.decisions import live_models
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.decision_batches import unbatched


def require_ready(home: Home) -> None:
    """The messages name no portfolio, since anyone may ask."""
    try:
        home.relay.check()
        found = live_models.by_portfolio(home).values()
    except Unavailable:
        raise Unavailable("Not ready: the database or the chain cannot be reached.") from None
    except IntegrityFailure:
        raise Unavailable("Not ready. `scoretrail audit` says why.") from None
    if home.relay.is_stuck():
        raise Unavailable("Not ready: the node answers, but mines no transaction.")
    if stopped := [live.state for live in found if live.approval and not live.model_id]:
        raise Unavailable(f"Not ready: an approval is {stopped[0]}. `scoretrail live` says why.")


def backlog(home: Home) -> dict[str, int]:
    """What is stored and not yet on chain."""
    with home.database.reading() as db:
        return {
            "transactions": outbox.waiting(db, outbox.newest(db)),
            "decisions": sum(map(len, unbatched(db).values())),
        }
