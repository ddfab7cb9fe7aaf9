"""A lender's side of c2sp.org/tlog-witness: it asks the witnesses that were added to cosign.

Nothing that writes to the ledger waits for this.
"""

import asyncio
import datetime
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from scoretrail.ledger.errors import BadInput, NotFound, Unavailable
from scoretrail.ledger.formats.notes import MAX_BYTES, AddCheckpoint, Note, PublicKey
from scoretrail.ledger.formats.transparency import unhexed
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import cosignatures, leaves
from scoretrail.ledger.store.cosignatures import StoredWitness
from scoretrail.ledger.transparency.following import follow
from scoretrail.ledger.verify.transparency import LogState

MAX_WITNESSES = 32
_SECONDS = 3
_FAULTS = {
    403: "It does not trust this log's key.",
    404: "It does not know this log. Its operator must add the key from `scoretrail witness key`.",
}


class WitnessView(Frozen):
    name: str
    key: str
    url: str
    state: Literal["cosigning", "absent", "refusing", "new"]
    cosigned: datetime.datetime | None
    entries: int
    """In the last checkpoint that it cosigned."""
    fault: str | None


class Witnesses(Frozen):
    key: str
    """The log's own."""
    items: list[WitnessView]


class _Refusal(Unavailable):
    """The witness has seen a history that this log does not extend."""


def add(home: Home, url: str, spelled: str) -> WitnessView:
    """Ask it at once, so that a wrong address or key shows now."""
    key, url = PublicKey.parse(spelled), _checked(url)
    if key.key == home.signer.public.key:
        raise BadInput("That is this home's own key. A witness must be someone else.")
    with home.database.writing("no-manifest") as db:
        cosignatures.add(db, key, url)
        if len(cosignatures.listing(db)) > MAX_WITNESSES:
            raise BadInput(f"A home can have at most {MAX_WITNESSES} witnesses.")
    publish(home)
    return next(each for each in listing(home) if each.key == str(key))


def remove(home: Home, typed: str) -> WitnessView:
    """By its name, address or key."""
    for each in listing(home):
        key = PublicKey.parse(each.key)
        if typed.strip().rstrip("/") in (
            each.name,
            each.url,
            each.key.rstrip("/"),
            key.as_witness.rstrip("/"),
        ):
            with home.database.writing("no-manifest") as db:
                cosignatures.remove(db, key)
            return each
    raise NotFound(f"There is no witness {typed[:120]!r}. `scoretrail witness list` shows them.")


def listing(home: Home) -> list[WitnessView]:
    with home.database.reading() as db:
        return list(map(_view, cosignatures.listing(db)))


def overview(home: Home) -> Witnesses:
    return Witnesses(key=str(home.signer.public), items=listing(home))


def publish(home: Home) -> tuple[LogState, Note]:
    """Sign the log as it is now. The note also has each cosignature that was given."""
    with home.database.reading() as db:
        has_witnesses = bool(cosignatures.listing(db))
    # One sender at a time, or a witness would take the slower one's checkpoint for a rollback.
    with home.database.lock("witnesses", wait=4 * _SECONDS * has_witnesses) as held:
        state = follow(home)
        note = home.signer.checkpoint(state.tree_head)
        with home.database.reading() as db:
            known = cosignatures.listing(db) if held else []
        with ThreadPoolExecutor(MAX_WITNESSES) as pool:
            for answer in list(pool.map(partial(_ask, home, note), known)):
                note = note._replace(signatures=(*note.signatures, *answer))
    return state, note


def _ask(home: Home, note: Note, witness: StoredWitness) -> tuple[tuple[str, bytes], ...]:
    try:
        cosigned = _cosigned(home, note, witness)
    except Unavailable as fault:
        with home.database.writing("no-manifest") as db:
            cosignatures.note_fault(db, witness.key, str(fault), refused=type(fault) is _Refusal)
        return ()
    with home.database.writing("no-manifest") as db:
        cosignatures.keep(db, witness.key, cosigned)
    return cosigned.signatures[len(note.signatures) :]


def _cosigned(home: Home, note: Note, witness: StoredWitness) -> Note:
    size = note.head.size
    old = min(size, witness.last.head.size) if witness.last else 0
    for _ in range(3):
        with home.database.reading() as db:
            proof = unhexed(leaves.consistency(db, old, size).proof) if old < size else []
        status, text = asyncio.run(_post(witness.url, AddCheckpoint(old, tuple(proof), note)))
        told = int(text) if status == 409 and re.fullmatch("[0-9]{1,15}\n", text) else None
        if told is None or told == old:
            break
        old = told  # If that is past our size, the witness keeps the request as evidence.
    if status == 200:
        with suppress(ValueError):
            answer = Note(note.text).with_lines(text)
            for line in answer.signatures:
                if witness.key.cosigned(answer._replace(signatures=(line,))) is not None:
                    return note._replace(signatures=(*note.signatures, line))
        raise Unavailable("It answers, but with no cosignature by the key that was added.")
    if old > size:
        raise _Refusal(f"It has cosigned {old:,} entries, and this log has only {size:,}.")
    if old and (status == 422 or (status == 409 and told in (None, old))):
        raise _Refusal(f"This log does not extend the {old:,} entries that it has cosigned.")
    raise Unavailable(_FAULTS.get(status, f"It answered with the status {status}."))


async def _post(url: str, request: AddCheckpoint) -> tuple[int, str]:
    """Asynchronous, since only so does one deadline cover a witness that answers byte by byte."""
    import httpx  # Slow to import, and a home with no witness needs none of it.

    content, body = b"", str(request).encode()
    try:
        async with (
            httpx.AsyncClient(timeout=None) as client,
            asyncio.timeout(_SECONDS),
            client.stream("POST", f"{url}/add-checkpoint", content=body) as answer,
        ):
            async for chunk in answer.aiter_raw():
                if len(content := content + chunk) > MAX_BYTES:
                    raise Unavailable("Its answer is too long.")
    except TimeoutError:
        raise Unavailable(f"It did not answer within {_SECONDS} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"It cannot be reached ({type(error).__name__}).") from None
    return answer.status_code, content.decode(errors="replace")


def _checked(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/add-checkpoint")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = not re.search(r"[\s?#@]", url) and url.isprintable() and len(url) <= 2000
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url
    raise BadInput("A witness's address looks like https://HOST/PATH, with no query or password.")


def _view(stored: StoredWitness) -> WitnessView:
    time = stored.key.cosigned(stored.last) if stored.last else None
    answers: Literal["cosigning", "new"] = "cosigning" if time else "new"
    return WitnessView(
        name=stored.key.name,
        key=str(stored.key),
        url=stored.url,
        state="refusing" if stored.refused else "absent" if stored.fault else answers,
        cosigned=time,
        entries=stored.last.head.size if stored.last else 0,
        fault=stored.fault,
    )
