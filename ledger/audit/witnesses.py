"""A lender's side of c2sp.org/tlog-witness: it asks the witnesses that were added to cosign.

Nothing that writes to the ledger waits for this.
"""

import asyncio
import datetime
import re
import zlib
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from sqlalchemy import update

from scoretrail.ledger.audit.witness_holds import Holds
from scoretrail.ledger.errors import BadInput, Conflict, NotFound, Unavailable
from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats import moments
from scoretrail.ledger.formats.notes import MAX_BYTES, AddCheckpoint, Note, PublicKey, Restart
from scoretrail.ledger.formats.transparency import unhexed
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import LOG_RESTART, Home
from scoretrail.ledger.store import cosignatures, leaves, tables
from scoretrail.ledger.store.cosignatures import StoredWitness
from scoretrail.ledger.transparency.following import follow
from scoretrail.ledger.verify.transparency import LogState

State = Literal["cosigning", "absent", "refusing", "new", "paused"]
MAX_WITNESSES = 32
_SECONDS = 3
_LOCK_SECONDS = 4 * _SECONDS
"""Longer than another process takes to ask, which is three requests at most."""
_FAULTS = {
    403: "It does not trust this log's key.",
    404: "It does not know this log. Its operator must add the key from `scoretrail witness key`.",
}
_PAUSED = (
    "This home was restored, so it does not ask the witness. If it replaces the original, run "
    "`scoretrail witness resume`."
)


class WitnessView(Frozen):
    name: str
    key: str
    url: str
    state: State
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
    if key.key in (home.signer.public.key, home.cosigner.public.key):
        raise BadInput("That is this home's own key. A witness must be someone else.")
    with home.database.writing("no-manifest") as db:
        cosignatures.add(db, key, url)
        if len(cosignatures.listing(db)) > MAX_WITNESSES:
            raise BadInput(f"A home can have at most {MAX_WITNESSES} witnesses.")
    holds = Holds(home.path, str(key))
    holds.resume()
    holds.stop_waiting()
    publish(home)
    return next(each for each in listing(home) if each.key == str(key))


def resume(home: Home) -> list[WitnessView]:
    """Let a restored home ask its witnesses again, and do so at once. Returns those."""
    paused = [each.key for each in listing(home) if each.state == "paused"]
    for key in paused:
        Holds(home.path, key).resume()
    publish(home, paused)
    return [each for each in listing(home) if each.key in paused]


def restart(home: Home) -> Restart:
    """Go on under a new key, since a witness has cosigned entries that the log has lost."""
    with home.database.lock("witnesses", wait=_LOCK_SECONDS) as held:
        if not held:
            raise Unavailable("The witnesses are being asked just now. Try again.")
        if any(each.state == "paused" for each in listing(home)):
            raise Conflict("Run `scoretrail witness resume` first. That may be all that it takes.")
        old, head = home.signer, follow(home).tree_head
        with home.database.reading() as db:
            refusing = [each for each in cosignatures.listing(db) if each.refused]
        if not refusing:
            raise Conflict("No witness refuses this log, so it keeps its key.")
        size = max(_size_at(home, each, old.checkpoint(head)) for each in refusing)
        made = Restart.after(old.public, size)
        with home.database.writing("no-manifest") as db:
            # The old log's cosignatures stay, apart, or they would pass for the new one's first.
            column = tables.cosignatures.c.witness
            apart = update(tables.cosignatures).where(~column.contains(" "))
            db.execute(apart.values(witness=column + f" {old.public.name}"))
            db.execute(update(tables.witnesses).values(note=None, fault=None, refused=False))
            with replacing(home.path / LOG_RESTART) as file:
                file.write(str(made).encode())
    return made


def _size_at(home: Home, witness: StoredWitness, note: Note) -> int:
    """A witness answers a wrong old size with that of the last checkpoint that it cosigned."""
    try:
        if Holds(home.path, str(witness.key)).is_waiting():
            raise Unavailable("It has asked this home to wait.")
        status, text = _send(home, witness, AddCheckpoint(0, (), note))
        if (size := _told_size(status, text)) is None:
            raise Unavailable(f"It answered with the status {status}.")
    except Unavailable as fault:
        raise Unavailable(
            f"The witness {witness.key.name} does not say what it last cosigned, so the log keeps "
            f"its key. {fault}"
        ) from None
    return size


def remove(home: Home, typed: str) -> WitnessView:
    """By its name, address or key."""
    for each in listing(home):
        key = PublicKey.parse(each.key)
        spellings = each.name, each.url, each.key.rstrip("/"), key.as_witness.rstrip("/")
        if typed.strip().rstrip("/") in spellings:
            with home.database.writing("no-manifest") as db:
                cosignatures.remove(db, key)
            return each
    raise NotFound(f"There is no witness {typed[:120]!r}. `scoretrail witness list` shows them.")


def listing(home: Home) -> list[WitnessView]:
    with home.database.reading() as db:
        return [_view(home, each) for each in cosignatures.listing(db)]


def overview(home: Home) -> Witnesses:
    return Witnesses(key=str(home.signer.public), items=listing(home))


def publish(home: Home, among: Collection[str] | None = None) -> tuple[LogState, Note]:
    """Sign the log as it is now. The note also has each cosignature that was given.

    `among` are the keys of the witnesses to ask, by default all.
    """
    patience = _LOCK_SECONDS if _to_ask(home, among) else 0
    # One sender at a time, or a witness would take the slower one's checkpoint for a rollback.
    with home.database.lock("witnesses", wait=patience) as held:
        state = follow(home)
        note = home.signer.checkpoint(state.tree_head)
        known = _to_ask(home, among) if held else []
        with ThreadPoolExecutor(MAX_WITNESSES) as pool:
            for answer in list(pool.map(partial(_ask, home, note), known)):
                note = note._replace(signatures=(*note.signatures, *answer))
    return state, note


def _to_ask(home: Home, among: Collection[str] | None) -> list[StoredWitness]:
    with home.database.reading() as db:
        known = [w for w in cosignatures.listing(db) if among is None or str(w.key) in among]
    holds = ((each, Holds(home.path, str(each.key))) for each in known)
    return [each for each, hold in holds if not (hold.is_paused() or hold.is_waiting())]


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
        status, text = _send(home, witness, AddCheckpoint(old, tuple(proof), note))
        told = _told_size(status, text)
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


def _told_size(status: int, text: str) -> int | None:
    return int(text) if status == 409 and re.fullmatch("[0-9]{1,15}\n", text) else None


def _send(home: Home, witness: StoredWitness, request: AddCheckpoint) -> tuple[int, str]:
    status, headers, content = asyncio.run(_post(witness.url, request))
    if status == 429 or (status == 503 and "retry-after" in headers):
        until = Holds(home.path, str(witness.key)).wait(headers.get("retry-after", ""))
        raise Unavailable(f"It is busy, and is not asked again before {moments.spelled(until)}.")
    if content and headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
        try:  # httpx would unpack it with no limit. The 32 takes either kind of header.
            content = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(content, MAX_BYTES)
        except zlib.error:
            raise Unavailable("Its answer is compressed, and cannot be unpacked.") from None
    return status, content.decode(errors="replace")


async def _post(url: str, request: AddCheckpoint) -> tuple[int, Mapping[str, str], bytes]:
    """Asynchronous, since only so does one deadline cover a witness that answers byte by byte."""
    import httpx  # Slow to import, and a home with no witness needs none of it.

    content, body = b"", str(request).encode()
    try:
        async with (
            httpx.AsyncClient(timeout=None, headers={"Accept-Encoding": "identity"}) as client,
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
    return answer.status_code, answer.headers, content


def _checked(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/add-checkpoint")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = not re.search(r"[\s?#@]", url) and url.isprintable() and len(url) <= 2000
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url
    raise BadInput("A witness's address looks like https://HOST/PATH, with no query or password.")


def _view(home: Home, stored: StoredWitness) -> WitnessView:
    time = stored.key.cosigned(stored.last) if stored.last else None
    state: State
    if Holds(home.path, str(stored.key)).is_paused():
        state = "paused"
    elif stored.refused:
        state = "refusing"
    elif stored.fault:
        state = "absent"
    else:
        state = "cosigning" if time else "new"
    return WitnessView(
        name=stored.key.name,
        key=str(stored.key),
        url=stored.url,
        state=state,
        cosigned=time,
        entries=stored.last.head.size if stored.last else 0,
        fault=_PAUSED if state == "paused" else stored.fault,
    )
