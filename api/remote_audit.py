"""An audit of someone else's server. It downloads evidence, and asks for no verdict."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import urlencode

from pydantic import ValidationError

from scoretrail.api.remote import Remote
from scoretrail.api.wire import adapter
from scoretrail.ledger.audit.audits import audit_source
from scoretrail.ledger.errors import IntegrityFailure, NotFound, explained
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.evidence import Evidence, Index, Matches, Strays, Wanted
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from scoretrail.pipeline.services.deriving.deriver import Deriver

if TYPE_CHECKING:
    from scoretrail.pipeline.core.progress import Progress
    from scoretrail.pipeline.services.training.job import Reproduction

T = TypeVar("T")


class RemoteSource:
    def __init__(self, server: Remote, wanted: Wanted) -> None:
        self._server = server
        self._strays: Strays | None = None
        # Asked before the index, which then has every batch and decision that these name.
        if not wanted.excerpt and wanted.resume is None:
            self.strays()
        query = wanted.model_dump(exclude_none=True, exclude={"period", "sample"})
        query["sizes"] = ",".join(map(str, wanted.sizes))
        if wanted.period:
            query |= wanted.period.model_dump(mode="json")
        if wanted.sample:
            query |= {"sample": wanted.sample.size, "seed": wanted.sample.seed}
        self.index = self._get(Index, f"index?{urlencode(query)}")

    def blocks(self, first: int, last: int) -> Iterator[RawBlock]:
        while first <= last and (
            page := self._get(list[RawBlock], f"blocks?first={first}&last={last}")
        ):
            yield from page
            first += len(page)

    def records(self, batch: int) -> list[StoredRecord]:
        return self._get(list[StoredRecord], f"records?batch={batch}")

    def decisions(self, portfolio_id: str, first: int, size: int) -> list[StoredDecision]:
        return self._get(
            list[StoredDecision], f"decisions?portfolio_id={portfolio_id}&first={first}&size={size}"
        )

    def strays(self) -> Strays:
        self._strays = self._strays or self._get(Strays, "strays")
        return self._strays

    def matches(self, prefix: str) -> Matches:
        return self._get(Matches, f"matches/{prefix}")

    def artefact(self, name: str) -> bytes | None:
        try:
            return self._server.call(f"/evidence/artefacts/{name}")
        except NotFound:
            return None

    def link_uid(self, table_id: str, link: str) -> None:
        """The server's word on it would prove nothing."""

    def _get(self, type: type[T], path: str) -> T:
        try:
            found: tuple[T] = adapter(cast(Any, type)).validate_json(
                self._server.call(f"/evidence/{path}")
            )
        except ValidationError as error:
            message = (
                f"The server's evidence is not well formed: {explained(error.errors()[:2])[:300]}."
            )
            raise IntegrityFailure.of("evidence-malformed", path, message) from None
        return found[0]


def audit_remote(server: Remote, options: AuditOptions) -> Audit:
    """A server cannot hold still, so an audit that failed while it erased is made again."""
    options = replace(options, rescore=Rescorer(), derive=Deriver())
    sources = list[tuple[RemoteSource, Wanted]]()

    def opening(wanted: Wanted) -> Any:
        sources.append((source := RemoteSource(server, wanted), wanted))
        return nullcontext((source.index, source))

    def erasures(source: RemoteSource) -> int:
        return sum(row.kind.endswith("erasure") for row in source.index.manifests)

    for _ in range(3):
        result = audit_source(opening, options)
        emptied = any(finding.code.endswith("-destroyed") for finding in result.findings)
        if not emptied or erasures(RemoteSource(server, sources[-1][1])) == erasures(
            sources[-1][0]
        ):
            break
    return result


def reproduce_remote(server: Remote, typed: str, progress: "Progress") -> "Reproduction":
    """Train again on this machine, from records that are checked against the server's blocks."""
    from scoretrail.pipeline.services.training.reproduction import reproduce_from

    source = RemoteSource(server, Wanted())
    history = History(source.index.registry).extended(source.blocks, source.index.head, gaps=False)
    evidence = Evidence(source.index, source, history)
    models = [each.id for each in history.of("model") if each.id.startswith(ids.prefix(typed))]
    return reproduce_from(evidence, ids.only(models, typed, "model"), progress)
