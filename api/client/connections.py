"""Where a client's calls go: to a server, or to a home that this process opens."""

import warnings
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal
from starlette.types import ASGIApp

from scoretrail.api.operations.auditing import AuditRequest, audit_against
from scoretrail.api.operations.operation import header_of
from scoretrail.api.remote import Remote
from scoretrail.api.remote_audit import audit_remote
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings, local_user
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.drafts import Draft
from scoretrail.ledger.errors import Forbidden, Unavailable
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.pipeline.services import auditing
from scoretrail.pipeline.services.training import runs
from scoretrail.pipeline.services.training.job import Job, TrainingRequest

_OWN_AUDIT = "This is the server's audit of itself. With an auditor's token, it is made here."


class Connection(Remote):
    wording = "python"

    def audit(self, options: AuditOptions) -> Audit:
        with suppress(Forbidden):
            return audit_remote(self, options)
        keys, period, sample = options.keys, options.period, options.sample
        request = AuditRequest(
            subject=options.subject,
            checkpoints=tuple(c for c in options.checkpoints if isinstance(c, Checkpoint)),
            deep=options.deep,
            log=keys and str(keys.log),
            witnesses=tuple(map(str, keys.witnesses if keys else ())),
            validators=options.validators,
            since=period.since.isoformat() if period else None,
            until=period.until.isoformat() if period else None,
            sample=sample.size if sample else 0,
            seed=sample.seed if sample else None,
            personal=options.personal,
        )
        if len(request.checkpoints) < len(options.checkpoints):
            raise Forbidden("An audit against a witness's file needs an auditor's token.")
        result = self.run(audit_against, request)
        return result.model_copy(update={"limits": (_OWN_AUDIT, *result.limits)})

    def score(self, path: str, **request: Any) -> bytes:
        """Send applicants, and warn if any of the rows that came with them played no part."""
        answer, headers = self._exchange("POST", path, **request)
        if unused := int(headers.get(header_of("unused_rows"), 0)):
            said = f"{unused:,} rows played no part, as they are of no applicant or are too late."
            warnings.warn(said, stacklevel=3)
        return answer

    def anchor(self) -> None:
        """A server anchors its decisions itself."""


class HomeConnection(Connection):
    def __init__(self, path: Path | None) -> None:
        settings, self._user = Settings(home=path) if path else Settings(), local_user()
        self._home = Home(settings.home, settings)
        app = create_app(self._home, settings, User(name=self._user, role="admin"))
        super().__init__("http://home", "none", _InProcess(app))
        self._finalize = weakref.finalize(self, self._home.__exit__)

    def close(self) -> None:
        super().close()
        self._finalize()

    def train(
        self,
        portfolio: str,
        request: TrainingRequest,
        watch: Callable[[Job], None] = lambda _: None,
    ) -> str:
        return runs.train(self._home, portfolio, request, self._user, watch)

    def audit(self, options: AuditOptions) -> Audit:
        return auditing.audit(self._home, self._user, options).audit

    def colleagues(self, draft: Draft) -> Collection[str]:
        return draft.colleagues

    def anchor(self) -> None:
        """The decisions stand either way, and an error would invite a retry that decides twice."""
        try:
            anchor(self._home, patience=30)
        except Unavailable as outage:
            warnings.warn(f"Stored, but not yet on chain: {outage}", stacklevel=3)

    def _message(self, status: int, detail: str) -> str:
        return detail


class _InProcess(httpx.BaseTransport):
    def __init__(self, app: ASGIApp) -> None:
        self._transport = httpx.ASGITransport(app)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with start_blocking_portal() as portal:  # A notebook's own thread has an event loop.
            return portal.call(self._answer, request)

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        answer = await self._transport.handle_async_request(request)
        content = await answer.aread()
        return httpx.Response(answer.status_code, headers=answer.headers, content=content)
