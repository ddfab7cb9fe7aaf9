"""A client's audits, and what it takes away to check offline: receipts, bundles and checkpoints."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

from scoretrail.api.client.arguments import checked
from scoretrail.api.client.connections import Connection
from scoretrail.api.client.model import Model
from scoretrail.api.client.pages import Page
from scoretrail.api.operations import auditing
from scoretrail.api.wordings import PYTHON, errors_in
from scoretrail.ledger.audit import page
from scoretrail.ledger.decisions import notices
from scoretrail.ledger.errors import Conflict, TooLarge
from scoretrail.ledger.files import is_page, replacing, require_replaceable
from scoretrail.ledger.formats.bundle import MAX_BYTES
from scoretrail.ledger.formats.checkpoint import Checkpoint, read_kept
from scoretrail.ledger.formats.transparency import Link
from scoretrail.ledger.verify.expected import Expected
from scoretrail.ledger.verify.files import Verification, verify_file
from scoretrail.ledger.verify.signers import parse_addresses
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit
from scoretrail.ledger.verify.witnesses import TrustedKeys

File = str | os.PathLike[str]
Moment = str | datetime.date


@dataclass(frozen=True)
class _AuditPage(Page):
    _command: ClassVar[str] = "audit"


@dataclass(frozen=True)
class _VerificationPage(Page):
    _command: ClassVar[str] = "verify"


class AuditResult(Audit):
    _page: ClassVar[type[Page]] = _AuditPage

    @property
    def page(self) -> Page:
        """The verdict for a person's file. A notebook displays it."""
        return self._page(page.render(self))

    def save(self, path: File) -> None:
        """As a page if the name ends in .html, and otherwise as JSON."""
        text = self.page.html if is_page(Path(path)) else f"{self.model_dump_json(indent=1)}\n"
        _save(Path(path), self._page._command, text.encode())


class VerificationResult(Verification, AuditResult):
    _page: ClassVar[type[Page]] = _VerificationPage


class Evidence:
    """The part of `Client` that handles them."""

    _connection: Connection

    @errors_in(PYTHON)
    def audit(
        self,
        subject: Model | str | None = None,
        *,
        checkpoints: Sequence[str | os.PathLike[str]] = (),
        log: str | None = None,
        witnesses: Sequence[str] = (),
        deep: bool = False,
        validators: Sequence[str] = (),
        since: Moment | None = None,
        until: Moment | None = None,
        sample: int = 0,
        seed: int | None = None,
        personal: bool = False,
    ) -> AuditResult:
        """Of a model, a portfolio or any ID, or by default of the whole ledger.

        With `since` or `until`, of a portfolio's decisions in that period, of which `sample` are
        replayed. The result has a `page`, and can `save` itself.

        With an auditor's token, a server is audited on this machine. Otherwise it audits itself,
        and the result's limits say so.
        """
        paths = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else checkpoints
        kept = [read_kept(Path(path).read_bytes()) for path in paths]
        typed = subject.id if isinstance(subject, Model) else subject
        choices = {
            "log": log,
            "witnesses": witnesses,
            "deep": deep,
            "validators": parse_addresses(validators),
            "since": _typed(since),
            "until": _typed(until),
            "sample": sample,
            "seed": seed,
            "personal": personal,
        }
        audit = self._connection.audit(checked(auditing.AuditChoices, choices).options(typed, kept))
        return AuditResult.model_validate(audit.model_dump(context=PYTHON))

    def receipt(self, decision_id: str, path: File | None = None) -> str:
        """The applicant's notice and its proof, as the text to send. `path` also saves it."""
        data = self._connection.receipt(str(decision_id)).encode()
        if path is not None:
            _save(Path(path), "receipt", data)
        return data.decode()

    def bundle(self, id: str, path: File, **options: object) -> None:
        """Save what proves a record, model, decision or period. The options are `bundle`'s."""
        ends = {name: _typed(options[name]) for name in ("since", "until") if name in options}
        request = checked(auditing.BundleRequest, options | ends)
        _save(Path(path), "bundle", self._connection.bundle(str(id), request).encode())

    def checkpoint(self, path: File) -> Checkpoint:
        """Save a checkpoint of the chain's head in a new file, so that no earlier one is lost."""
        if Path(path).exists():
            raise Conflict(f"{path} exists. Keep each checkpoint under a name of its own.")
        made = self._connection.checkpoint()
        _save(Path(path), "checkpoint", f"{made.model_dump_json(indent=1)}\n".encode())
        return made

    @staticmethod
    @errors_in(PYTHON)
    def verify(
        file: File,
        *,
        checkpoints: File | Sequence[File] = (),
        log: str | None = None,
        witnesses: Sequence[str] = (),
        links: File | Sequence[File] = (),
        personal: bool = False,
        without_model: bool = False,
        validators: Sequence[str] = (),
        since: Moment | None = None,
        until: Moment | None = None,
        sample: int | None = None,
        seed: int | None = None,
    ) -> VerificationResult:
        """Check a bundle or a receipt offline, as `scoretrail verify` does. Read its `verdict`."""
        kept = [read_kept(_read(each)) for each in _listed(checkpoints)]
        linking = [Link.read(_read(each)) for each in _listed(links)]
        expected = Expected.parse(_typed(since), _typed(until), sample, seed, validators)
        trust = Trust(kept, TrustedKeys.parse(log, witnesses), linking, expected)
        result = verify_file(
            _read(file),
            trust,
            version("scoretrail"),
            personal=personal,
            needs_model=not without_model,
        )
        return VerificationResult.model_validate(result.model_dump(context=PYTHON))

    @staticmethod
    def notice_template(name: str) -> str:
        """The example "us" or "neutral" as TOML, to save, edit and name in a policy's notice."""
        return notices.example(name)


def _typed(moment: object) -> str | None:
    return None if moment is None else str(moment)


def _listed(files: File | Sequence[File]) -> Sequence[File]:
    return [files] if isinstance(files, str | os.PathLike) else files


def _read(file: File) -> bytes:
    if Path(file).stat().st_size > MAX_BYTES:
        raise TooLarge(f"{file} is past the limit of {MAX_BYTES:,} bytes.")
    return Path(file).read_bytes()


def _save(path: Path, command: str, data: bytes) -> None:
    require_replaceable(path, command)
    with replacing(path.resolve()) as file:
        file.write(data)
