"""Another installation's HTTP API, as another machine calls it."""

from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Self

import httpx
from pydantic import BaseModel, TypeAdapter
from rlp.exceptions import RLPException

from scoretrail.api import wordings
from scoretrail.ledger.errors import (
    BadInput,
    Conflict,
    Finding,
    IntegrityFailure,
    NotFound,
    TooLarge,
    Unavailable,
)
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.transparency import Link

if TYPE_CHECKING:
    from scoretrail.ledger.decisions.drafts import Draft
    from scoretrail.ledger.decisions.live_models import ReviewView
    from scoretrail.ledger.decisions.proposal import Proposal

MAX_RESPONSE = 1 << 30
_HEADERS = TypeAdapter(list[str])
_SUMMARIES = ("urn:scoretrail:all-duplicates", "urn:scoretrail:erased")
"""Imports that registered nothing. Each is answered with the usual summary."""


class Forbidden(BadInput):
    """The token's role or portfolios do not allow this."""


_REFUSALS = {403: Forbidden, 404: NotFound, 409: Conflict, 413: TooLarge}


class Remote:
    wording = "command-line"
    """The name of the wording in which the server is asked to answer."""

    def __init__(
        self, url: str, token: str | None, transport: httpx.BaseTransport | None = None
    ) -> None:
        if not token:
            raise BadInput("--url needs a token: set SCORETRAIL_TOKEN, or give --token.")
        try:
            headers = {"Authorization": f"Bearer {token.strip()}", wordings.HEADER: self.wording}
            self._client = httpx.Client(
                base_url=url, headers=headers, timeout=600, transport=transport
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise BadInput(f"The address or the token is malformed: {error}") from None
        if self._client.base_url.scheme not in ("http", "https"):
            raise BadInput("--url must start with http:// or https://.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def checkpoint(self) -> Checkpoint:
        made = read_document(Checkpoint, "checkpoint", self.call("/checkpoint"), MAX_BYTES, 2)
        made.require_signed()
        return made

    def consistency(self, sizes: Iterable[int]) -> Link:
        query = "sizes=" + ",".join(map(str, sorted({*sizes})))
        try:
            return Link.read(self.call(f"/log/consistency?{query}"))
        except BadInput as refusal:
            raise Unavailable(f"The server gave no proof between checkpoints. {refusal}") from None

    def headers(self, first: int, last: int) -> list[bytes]:
        try:
            listed = _HEADERS.validate_json(self.call(f"/chain/headers?first={first}&last={last}"))
            headers = [bytes.fromhex(header) for header in listed]
            list(map(read_header, headers))
        except (ValueError, LookupError, TypeError, RLPException) as error:
            raise Unavailable(f"The server gave no headers: {str(error)[:200]}") from None
        return headers

    def draft(self, model: str, proposal: "Proposal") -> "Draft":
        from scoretrail.ledger.decisions.drafts import Draft

        path = f"/models/{ids.prefix(model)}/review-drafts"
        return Draft.model_validate_json(self.call(path, proposal))

    def colleague(self, draft: "Draft") -> str | None:
        """The last reviewer's address, if it can be trusted. Another's server could make one up."""
        return None

    def sign(
        self,
        model: str,
        proposal: "Proposal",
        draft: "Draft",
        key: bytes,
        report: str | None = None,
        trusted: str | None = None,
    ) -> "ReviewView":
        """Sign here, so that the key stays. `report` is the hash of the one that was read."""
        from scoretrail.ledger.decisions.live_models import ReviewView

        path = f"/models/{ids.prefix(model)}"
        report = report or sha256(self.call(f"{path}/report")).hexdigest()
        signed = draft.signed(model, proposal, report, key, trusted)
        return ReviewView.model_validate_json(self.call(f"{path}/reviews", signed))

    def call(self, path: str, body: BaseModel | None = None) -> bytes:
        """The answer to a GET, or with a body to a POST."""
        sent = body.model_dump(mode="json", exclude_unset=True) if body else None
        return self.send("POST" if body else "GET", path, json=sent)

    def send(self, method: str, path: str, **request: Any) -> bytes:
        """`request` is as for httpx."""
        content = bytearray()
        try:
            with self._client.stream(method, f"/v1{path}", **request) as answer:
                for chunk in answer.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE:
                        raise Unavailable("The server's answer is past the limit of 1 GiB.")
        except httpx.HTTPError as error:
            raise Unavailable(f"The server cannot be reached: {error}") from error
        try:
            problem = None if answer.is_success else _Problem.model_validate_json(content)
        except ValueError:
            problem = _Problem(detail=answer.reason_phrase)
        if problem is None or problem.type in _SUMMARIES:
            return bytes(content)
        if problem.findings:
            raise IntegrityFailure(problem.findings)
        message = self._message(answer.status_code, problem.detail[:20_000])
        if not answer.is_client_error or answer.status_code == 429:
            raise Unavailable(message)
        refusal = _REFUSALS.get(answer.status_code, BadInput)
        raise refusal(message, field=problem.field, advised=problem.advised)

    def _message(self, status: int, detail: str) -> str:
        return f"The server answered {status}: {detail}"


class _Problem(BaseModel):
    type: str = ""
    detail: str
    field: str | None = None
    advised: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
