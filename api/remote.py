"""Another installation's HTTP API, as an auditor's or a validator's machine calls it."""

from collections.abc import Iterable
from typing import Self

import httpx
from pydantic import BaseModel, TypeAdapter
from rlp.exceptions import RLPException

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure, NotFound, Unavailable
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.transparency import Link

MAX_RESPONSE = 1 << 30
_HEADERS = TypeAdapter(list[str])


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        if not token:
            raise BadInput("--url needs a token: set SCORETRAIL_TOKEN, or give --token.")
        try:
            headers = {"Authorization": f"Bearer {token.strip()}"}
            self._client = httpx.Client(base_url=url, headers=headers, timeout=600)
        except (httpx.InvalidURL, ValueError) as error:
            raise BadInput(f"The address or the token is malformed: {error}") from None
        if self._client.base_url.scheme not in ("http", "https"):
            raise BadInput("--url must start with http:// or https://.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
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

    def call(self, path: str, body: BaseModel | None = None) -> bytes:
        """The answer to a GET, or with a body to a POST."""
        sent = body.model_dump(mode="json", exclude_unset=True) if body else None
        content = bytearray()
        try:
            with self._client.stream("POST" if body else "GET", f"/v1{path}", json=sent) as answer:
                for chunk in answer.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE:
                        raise Unavailable("The server's answer is past the limit of 1 GiB.")
        except httpx.HTTPError as error:
            raise Unavailable(f"The server cannot be reached: {error}") from error
        if answer.is_success:
            return bytes(content)
        try:
            problem = _Problem.model_validate_json(content)
        except ValueError:
            problem = _Problem(detail=answer.reason_phrase)
        if problem.findings:
            raise IntegrityFailure(problem.findings)
        detail = problem.detail
        refused = answer.is_client_error and answer.status_code != 429
        refusal = NotFound if answer.status_code == 404 else BadInput
        raise (refusal if refused else Unavailable)(
            f"The server answered {answer.status_code}: {detail[:2000]}"
        )


class _Problem(BaseModel):
    detail: str
    findings: tuple[Finding, ...] = ()
