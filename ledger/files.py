"""Files that appear whole or not at all, and the files that a user's output may replace."""

import codecs
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from scoretrail.ledger.errors import BadInput

_PAGE, _RESULT = rb"\s*<!doctype html>.*?<title>", rb'\{\s*"verdict":\s*"\w+",\s*"findings":'
_VERIFIERS_ENDING = rb'.*"trusted":\s*\['
DRY_RUN = "decide, as a dry run"
OUTPUTS = {
    "activity": rb"time,user,action,portfolio,portfolio_id,",
    "alternatives": _PAGE + rb"Alternatives: |# scoretrail alternative ",
    "audit": _PAGE + b"Audit: |" + rb"(?!%b)%b" % (_VERIFIERS_ENDING, _RESULT),
    "backup": rb"PK.*scoretrail/backup/[0-9]+\Z",
    "bundle": rb'\{"artefacts":\{.*"subject_id":"[0-9a-f]{64}"\}\Z',
    "chain invite": rb'\{"format":"scoretrail/invitation/',
    "checkpoint": rb'\s*\{\s*"format":\s*"scoretrail/checkpoint/',
    "decide": rb"row,([^\n]*,)?(decision_id|dry_run),pd,score,grade,decision,",
    DRY_RUN: rb"row,([^\n]*,)?dry_run,pd,score,grade,decision,",
    "demo": rb"status_of_existing_checking_account,duration_in_month,|"
    rb"loan_id,customer,made,amount,debt_ratio\nL000000,C000000,|"
    rb"earlier_id,customer,approved,due,paid,amount,channel\nE0000000,C000000,|"
    rb"loan_id,month,dpd,balance\nL000000,",
    "import": rb"[^\n]*,rejected_because\r\n",
    "link": rb'\{\s*"format":\s*"scoretrail/link/',
    "model-records": _PAGE + rb"Records of a model: |uid,([^\n]*,)?version,used,reason,|"
    rb'\{\s*"date":[^{]*"model_id":.*"records":',
    "models export": rb'(# |-- |<\?xml .*?description=")scoretrail model [0-9a-f]{64}',
    "models settings": rb".*\n# These are the recipe's own\.",
    "models test-rows": rb"uid,([^\n]*,)?bad,pd,weight,fold,",
    "monitor": _PAGE + b"Monitoring: ",
    "portfolios schema": rb'\{\s*"columns":\s*\[.*"open_outcomes":',
    "predict": rb"row,([^\n]*,)?pd\r\n",
    "profile": _PAGE + b"Data profile: ",
    "receipt": rb".*\n-----END SCORETRAIL PROOF-----\s*\Z",
    "reconcile": _PAGE + rb"Reconciliation: |kind,exception,([^\n]*,)?decision_id,|"
    rb'\{\s*"date":[^{]*"last_entry":',
    "report": _PAGE + rb"Model report: |"
    rb'\{("cautions":\[|"recipe":"[^"]*","effort":.*"protocol":)',
    "roll-rates": _PAGE + b"Roll rates: ",
    "validate": _PAGE + b"Validation: ",
    "validations show": _PAGE + b"Validation: ",
    "verify": _PAGE + b"Verification: |" + rb"(?=%b)%b" % (_VERIFIERS_ENDING, _RESULT),
    "witness logs": rb"[^\n]+\n[0-9]+\n[A-Za-z0-9+/]{43}=\n.*\n\xe2\x80\x94 ",
}
"""For each command, a pattern that its output matches and a user's other files do not."""
_END_BYTES = 1 << 16
"""The patterns see so much of each end of a file."""


def require_replaceable(path: Path, command: str, *, is_own: bool = False) -> None:
    """Refuse a place for `command`'s output, unless it is free or holds that command's own.

    `is_own` says that the caller knows the file for that, although its content cannot show it.
    """
    for folder in (*Path(os.path.normpath(path.absolute())).parents, *path.resolve().parents):
        if _is_a_home(folder):
            raise BadInput(f"{path} is among a home's own files. Write outside {folder}.")
    if not path.exists():
        return
    if not path.is_file():
        raise BadInput(f"{path} cannot be written: it is not a regular file.")
    if not (size := path.stat().st_size) or is_own:
        return
    with path.open("rb") as file:
        start = file.read(_END_BYTES).removeprefix(codecs.BOM_UTF8)
        file.seek(max(file.tell(), size - _END_BYTES))
        ends = start + file.read(_END_BYTES)
    if not (command in OUTPUTS and re.match(OUTPUTS[command], ends, re.DOTALL)):
        maker = "a dry run" if command == DRY_RUN else f"`scoretrail {command}`"
        raise BadInput(
            f"{path} exists, and is not known to be an earlier output of {maker}. "
            "It was not replaced: move it away, or use another name."
        )


def is_page(path: Path) -> bool:
    """Whether a result that is saved under this name is to be a page, and not JSON."""
    return path.suffix.lower() in (".html", ".htm")


def _is_a_home(folder: Path) -> bool:
    """It may have lost any one of its parts."""
    parts = ("keys.json", "store.sqlite", "store.postgresql"), ("artefacts", "locks")
    return all(any((folder / name).exists() for name in names) for names in parts)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, which durably becomes `path` unless the block raises.

    Where the system can, it has no name until it is whole, so that a kill leaves nothing behind.
    """
    draft, nameless = path.with_name(f".scoretrail-{secrets.token_hex(8)}"), None
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    try:
        with open(nameless or draft, "x+b", opener=_private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:  # Only with a folder's descriptor does Python follow the link.
                os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
