"""The search. What is pasted may be a loan's key, which no log or history should hold.

So it is sent by POST, and the address of its results has it encrypted under the session's cookie.
"""

from contextlib import suppress
from hashlib import sha256

from fastapi import Request, Response
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from scoretrail.api.console.pages import address, page
from scoretrail.api.console.routing import Fields, needs, redirect, router, text_of
from scoretrail.api.operations.call import Call
from scoretrail.api.web.routing import CurrentCall
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.admin import sessions
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import ids
from scoretrail.ledger.queries.search import Hit, by_digits, search
from scoretrail.pipeline.services.training import jobs

routes = router()


@routes.post("/search", **needs("browse", narrows=True))
def find(request: Request, call: CurrentCall, fields: Fields) -> Response:
    text = text_of(fields, "text")[:500]
    hits = _hits(call, text)
    if len(hits) == 1 and hits[0].is_certain:
        call.note(Event("search"))
        return redirect(address(call.user, hits[0].kind, hits[0].id))
    return redirect(f"/search?sealed={_box(request).encrypt(text.encode(errors='replace')).hex()}")


@routes.get("/search", **needs("browse", narrows=True))
def results(request: Request, call: CurrentCall, sealed: str = "") -> Response:
    try:
        text = _box(request).decrypt(bytes.fromhex(sealed)).decode()
    except (CryptoError, ValueError):  # It is from another session.
        return page(request, "search", text=None, hits=[])
    call.note(Event("search"))
    return page(request, "search", text=text, hits=_hits(call, text))


def _box(request: Request) -> SecretBox:
    return SecretBox(sha256(b"search " + request.cookies[sessions.COOKIE].encode()).digest())


def _hits(call: Call, text: str) -> list[Hit]:
    home, user = call.home, call.user
    hits = search(
        home, text, record_keys=user.may("read-records"), decision_keys=user.may("read-decisions")
    )
    with suppress(BadInput):
        if (job := jobs.show(home, text)).run_id not in {hit.id for hit in hits}:
            hits.append(by_digits("job", job.job_id, ids.prefix(text)))
    return [hit for hit in hits if hit.kind == "block" or call.sees(hit.id)]
