"""Another installation's HTTP API, as another machine calls it."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, BinaryIO, Self, TypeVar, cast, get_args, get_origin
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError
from rlp.exceptions import RLPException

from scoretrail.api import wordings
from scoretrail.api.operations.operation import (
    MAX_PAGE,
    Download,
    Listing,
    Operation,
    P,
    Page,
    R,
    header_of,
)
from scoretrail.ledger.errors import (
    BadInput,
    Conflict,
    Finding,
    Forbidden,
    IntegrityFailure,
    NotFound,
    TooLarge,
    Unavailable,
    explained,
)
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.bundle import Bundle
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.formats.transparency import Link

if TYPE_CHECKING:
    from scoretrail.api.operations.auditing import BundleRequest
    from scoretrail.api.operations.models import Predicted
    from scoretrail.ledger.decisions.drafts import Draft
    from scoretrail.ledger.decisions.live_models import ReviewView
    from scoretrail.ledger.decisions.proposal import Proposal
    from scoretrail.ledger.formats.receipt import Receipt
    from scoretrail.ledger.tapes.options import Reading
    from scoretrail.pipeline.services.training.job import Job, TrainingRequest
    from scoretrail.pipeline.services.trials.figures import Trial, TrialRequest

M = TypeVar("M", bound=BaseModel)
_POLL_SECONDS = 0.5
MAX_RESPONSE = 1 << 30
_HEADERS = TypeAdapter(list[str])
_SUMMARIES = ("urn:scoretrail:all-duplicates", "urn:scoretrail:erased")
"""Imports that registered nothing. Each is answered with the usual summary."""
_REFUSALS = {403: Forbidden, 404: NotFound, 409: Conflict, 413: TooLarge}


class Remote:
    wording = "command-line"
    """The name of the wording in which the server is asked to answer."""

    def __init__(
        self, url: str, token: str | None, transport: httpx.BaseTransport | None = None
    ) -> None:
        if not (token := token or os.environ.get("SCORETRAIL_TOKEN")):
            raise BadInput("--url needs a token: set SCORETRAIL_TOKEN, or give --token.")
        try:
            headers = {"Authorization": f"Bearer {token.strip()}", wordings.HEADER: self.wording}
            self._client = httpx.Client(
                base_url=url, headers=headers, timeout=600, transport=transport
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise BadInput(f"The address or the token is malformed: {error}") from None
        address = self._client.base_url
        if address.scheme not in ("http", "https"):
            raise BadInput("--url must start with http:// or https://.")
        if not re.fullmatch(rb"[\w.:-]+", address.raw_host) or (address.port or 0) >= 2**16:
            raise BadInput(f"The address {url[:200]!r} has no valid host or port.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def run(self, operation: Operation[P, R], *arguments: P.args, **named: P.kwargs) -> R:
        """The same answer as the operation would give on the server's own home."""
        given: dict[str, Any] = dict(zip(operation.parameters, arguments, strict=False)) | named
        request, method = given.pop("request", None), operation.route.method
        path = operation.route.path.format_map(
            {name: self._in_path(name, given[name]) for name in given}
        )
        fields = request.model_dump(mode="json", exclude_unset=True) if request else {}
        query = {name: value for name, value in fields.items() if value is not None}
        answer_type = operation.answer_type
        if get_origin(answer_type) is Listing:
            return cast(R, Listing(partial(self._items, get_args(answer_type), path, query)))
        sent = {"params": query} if method == "GET" else {"json": fields}
        content, headers = self._exchange(method, path, **sent)
        if get_origin(answer_type) is Download:
            return cast(R, _download(get_args(answer_type)[0], content, headers))
        if answer_type is Bundle:
            return cast(R, Bundle.read(content))
        return cast(R, _read(answer_type, content))

    def path_of(self, portfolio: str) -> str:
        return f"/portfolios/{self._in_path('portfolio', portfolio)}"

    def _in_path(self, name: str, value: str) -> str:
        if name != "portfolio":
            return ids.prefix(value)
        if "/" not in value and value.strip("."):
            return quote(value, safe="")
        # No path can hold such a name, so the portfolio goes by its ID.
        from scoretrail.api.operations.portfolios import list_portfolios

        for each in self.run(list_portfolios).read():
            if folded(each.name) == folded(value):
                return each.portfolio_id
        raise NotFound(
            f"There is no portfolio {value[:200]!r}. A new one cannot be opened from here under a "
            "name that has a slash, or nothing but dots."
        )

    def _items(
        self, item_type: Any, path: str, query: dict[str, Any], limit: int, offset: int
    ) -> list[Any]:
        """Items that arrive meanwhile push others onto the next page, which then repeats them."""
        page_type: Any = Page.__class_getitem__(item_type)
        items, seen = list[Any](), set[str]()
        while len(items) < limit:
            window = {"limit": min(limit - len(items), MAX_PAGE), "offset": offset}
            page = _read(page_type, self.send("GET", path, params=query | window))
            texts = [item.model_dump_json() for item in page.items]
            items += [
                item for item, text in zip(page.items, texts, strict=True) if text not in seen
            ]
            seen.update(texts)
            if page.next_offset is None or not page.items:
                break
            offset += len(page.items)
        return items

    def train(
        self,
        portfolio: str,
        request: "TrainingRequest",
        watch: "Callable[[Job], None]" = lambda _: None,
    ) -> str:
        """Returns the model's ID. An interrupt cancels the job."""
        from scoretrail.api.operations import training

        job = self.run(training.start_job, portfolio, request)
        try:
            while job.is_open:
                watch(job)
                time.sleep(_POLL_SECONDS)
                job = self.run(training.show_job, job.job_id)
        except KeyboardInterrupt:
            self.run(training.cancel_job, job.job_id)
            raise
        if job.model_id is None:
            raise BadInput(f"The run made no model. {job.error}", advised=job.advised)
        return job.model_id

    def predict(
        self,
        model: str,
        name: str,
        tape: BinaryIO,
        reading: "Reading",
        rows: Mapping[str, tuple[str, BinaryIO]],
    ) -> "Download[Predicted]":
        """`rows` has the name and the content of a file for some of the related tables."""
        from scoretrail.api.operations.models import Predicted

        path = f"/models/{ids.prefix(model)}/predictions/file"
        return self.post_for_file(path, Predicted, **applicants_upload(name, tape, reading, rows))

    def try_file(self, model: str, request: "TrialRequest", upload: Mapping[str, Any]) -> "Trial":
        """`upload` has the form, as `data`, and the `files`."""
        from scoretrail.pipeline.services.trials.figures import Trial

        form = upload["data"] | {"request": request.model_dump_json(exclude_unset=True)}
        path = f"/models/{ids.prefix(model)}/trials/file"
        return _read(Trial, self.send("POST", path, data=form, files=upload["files"]))

    def receipt(self, id: str) -> "Receipt":
        from scoretrail.ledger.audit.receipts import require_sound
        from scoretrail.ledger.formats.receipt import Receipt

        made, _ = Receipt.read(self.call(f"/decisions/{ids.prefix(id)}/receipt"))
        if not any(each.decision_id.startswith(ids.prefix(id)) for each in made.notices):
            message = "The server sent the receipt of another decision than was asked for."
            raise IntegrityFailure.of("decision-altered", id, message)
        require_sound(made)
        return made

    def bundle(self, id: str, request: "BundleRequest") -> Bundle:
        from scoretrail.api.operations.auditing import bundle

        request.require_subject(id)
        request = request.seeded()
        if request.period:  # Its subject is a portfolio, which may go by its name.
            query = request.model_dump(exclude_none=True)
            path = f"/bundles/{self._in_path('portfolio', id)}"
            packed = Bundle.read(self.send("GET", path, params=query))
            is_subject = folded(id) in (packed.subject_id, *map(folded, packed.portfolio_names()))
        else:
            packed = self.run(bundle, id, request)
            is_subject = packed.subject_id.startswith(ids.prefix(id))
        period = packed.period.asked if packed.period else None
        if not is_subject or (period, packed.sample) != (request.period, request.wanted):
            message = "The server sent a bundle of another subject or sample than was asked for."
            raise IntegrityFailure.of("bundle-altered", id, message)
        return packed

    def post_for_file(self, path: str, facts_type: type[M], **request: Any) -> Download[M]:
        return _download(facts_type, *self._exchange("POST", path, **request))

    def post(self, path: str, answer_type: type[M], **request: Any) -> M:
        return _read(answer_type, self.send("POST", path, **request))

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

    def colleagues(self, draft: "Draft") -> Collection[str]:
        """The earlier reviewers' addresses that can be trusted. A server could make one up."""
        return ()

    def sign(
        self,
        model: str,
        proposal: "Proposal",
        draft: "Draft",
        key: bytes,
        report: str | None = None,
        trusted: Collection[str] = (),
    ) -> "ReviewView":
        """Sign here, so that the key stays. `report` is the hash of the one that was read."""
        from scoretrail.api.operations.approving import submit_review

        report = report or sha256(self.call(f"/models/{ids.prefix(model)}/report")).hexdigest()
        return self.run(submit_review, model, draft.signed(model, proposal, report, key, trusted))

    def call(self, path: str) -> bytes:
        """The answer to a GET."""
        return self.send("GET", path)

    def send(self, method: str, path: str, **request: Any) -> bytes:
        """`request` is as for httpx."""
        return self._exchange(method, path, **request)[0]

    def _exchange(self, method: str, path: str, **request: Any) -> tuple[bytes, httpx.Headers]:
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
            return bytes(content), answer.headers
        if problem.findings:
            raise IntegrityFailure(problem.findings)
        message = self._message(answer.status_code, problem.detail[:20_000])
        if not answer.is_client_error or answer.status_code == 429:
            raise Unavailable(message)
        refusal = _REFUSALS.get(answer.status_code, BadInput)
        raise refusal(message, field=problem.field, advised=problem.advised)

    def _message(self, status: int, detail: str) -> str:
        return f"The server answered {status}: {detail}"


def applicants_upload(
    name: str, tape: BinaryIO, reading: "Reading", rows: Mapping[str, tuple[str, BinaryIO]]
) -> dict[str, Any]:
    form = reading.model_dump(mode="json", exclude_defaults=True)
    form["rename"] = [f"{header}={column}" for header, column in reading.rename.items()]
    form["tables"] = list(rows)
    files = [("file", (name, tape)), *(("rows", each) for each in rows.values())]
    return {"data": form, "files": files}


def retry_header(key: object) -> dict[str, str]:
    if not key:
        return {}
    if not re.fullmatch("[!-~]([ -~]*[!-~])?", text := str(key)):
        refusal = "An idempotency key must be printable ASCII, with no space at either end."
        raise BadInput(refusal, field="idempotency_key")
    return {"Idempotency-Key": text}


def _read(answer_type: type[M], content: bytes) -> M:
    """A newer server may say more than this release knows."""
    try:
        return answer_type.model_validate_json(content, extra="ignore")
    except ValidationError as error:
        raise _unreadable(error) from None


def _download(facts_type: type[M], content: bytes, headers: httpx.Headers) -> Download[M]:
    try:
        facts = facts_type.model_validate(
            {name: headers.get(header_of(name)) for name in facts_type.model_fields}
        )
    except ValidationError as error:
        raise _unreadable(error) from None

    def save(file: BinaryIO) -> M:
        file.write(content)
        return facts

    return Download("", headers.get("content-type", ""), save)


def _unreadable(error: ValidationError) -> Unavailable:
    return Unavailable(f"The server's answer cannot be read: {explained(error.errors()[:2])}")


class _Problem(BaseModel):
    type: str = ""
    detail: str
    field: str | None = None
    advised: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
