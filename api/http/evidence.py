"""Raw evidence for `scoretrail audit --url`, which checks it on the auditor's own machine."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Path, Query, Response

from scoretrail.api.http.routing import Id, LogSizes, needs, router
from scoretrail.api.web.routing import CurrentHome
from scoretrail.api.wire import adapter
from scoretrail.ledger.audit.checkpoints import ask_witnesses
from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.errors import IntegrityFailure, NotFound
from scoretrail.ledger.evidence import HomeSource, open_source
from scoretrail.ledger.formats.artefacts import FILE_NAME
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.bundle import MAX_SAMPLE, Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.evidence import Index, Matches, Strays, Wanted

routes = router("Evidence")
MAX_BLOCKS, MAX_DECISIONS = 100, 10_000
Number = Annotated[int, Query(ge=0, lt=2**30)]


def _json(type: Any, value: object) -> Response:
    # A tampered cell may have any type. It goes out as it is, for the auditor to judge.
    return Response(
        adapter(type).dump_json((value,), warnings=False), media_type="application/json"
    )


def _ask(home: Home, type: Any, question: Callable[[HomeSource], object]) -> Response:
    with open_source(home) as source:
        return _json(type, question(source))


@routes.get("/evidence/index", **needs("evidence"))
def evidence_index(
    home: CurrentHome,
    sizes: LogSizes,
    subject: Annotated[str | None, Query(max_length=200)] = None,
    excerpt: bool = False,
    resume: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    notes: bool = False,
    since: str | None = None,
    until: str | None = None,
    sample: Annotated[int, Query(ge=0, le=MAX_SAMPLE)] = 0,
    seed: Annotated[int, Query(ge=0, lt=2**53)] = 0,
) -> Response:
    """The registry, the chain's head, and every manifest or those of an excerpt."""
    wanted = Wanted(
        subject=subject,
        excerpt=excerpt,
        resume=resume,
        sizes=sizes,
        notes=notes,
        period=DecisionPeriod.parse(since, until) if since or until else None,
        sample=Sample(size=sample, seed=seed) if sample else None,
    )
    if notes:
        ask_witnesses(home)
    with load_index(home, wanted) as (index, _):
        return _json(Index, index)


@routes.get("/evidence/blocks", **needs("evidence"))
def evidence_blocks(home: CurrentHome, first: Number, last: Number) -> Response:
    """Up to a hundred blocks in their consensus encodings; they end before one that is damaged."""
    blocks: list[RawBlock] = []
    last = min(last, first + MAX_BLOCKS - 1, home.chain.head()[0])
    with suppress(IntegrityFailure):  # The auditor meets the gap, and reports it.
        for block in home.blocks(first, last):
            blocks.append(block)
    return _json(list[RawBlock], blocks)


@routes.get("/evidence/records", **needs("evidence"))
def evidence_records(
    home: CurrentHome, batch: Annotated[int, Query(ge=-(2**31), lt=2**31)]
) -> Response:
    """The stored rows of a batch, with their salts."""
    return _ask(home, list[StoredRecord], lambda source: source.records(batch))


@routes.get("/evidence/decisions", **needs("evidence"))
def evidence_decisions(
    home: CurrentHome,
    portfolio_id: Annotated[str, Query(pattern="^[0-9a-f]{64}$")],
    first: Number,
    size: Annotated[int, Query(ge=0, le=MAX_DECISIONS)],
) -> Response:
    """The stored decisions of a portfolio, from the number `first` on."""
    return _ask(
        home, list[StoredDecision], lambda source: source.decisions(portfolio_id, first, size)
    )


@routes.get("/evidence/strays", **needs("evidence"))
def evidence_strays(home: CurrentHome) -> Response:
    """The batches that stored records claim, and decisions whose numbers were never given out."""
    return _ask(home, Strays, HomeSource.strays)


@routes.get("/evidence/matches/{id}", **needs("evidence"))
def evidence_matches(home: CurrentHome, id: Id) -> Response:
    """The records and decisions whose IDs start with these digits."""
    return _ask(home, Matches, lambda source: source.matches(id))


@routes.get(
    "/evidence/artefacts/{name}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
    **needs("evidence"),
)
def evidence_artefact(
    home: CurrentHome, name: Annotated[str, Path(pattern=f"^{FILE_NAME}$")]
) -> Response:
    """A file that a manifest names, as it is stored."""
    with open_source(home) as source:
        content = source.artefact(name)
    if content is None:
        raise NotFound("There is no such artefact.")
    return Response(content, media_type="application/octet-stream")
