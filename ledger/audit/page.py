"""A verdict as a page for the auditor's file. The verifier alone has this module too."""

from pathlib import Path
from types import SimpleNamespace

from scoretrail.ledger.pages.templates import environment
from scoretrail.ledger.verify.files import Verification
from scoretrail.ledger.verify.findings import FINDINGS
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.verdict import Audit


def render(result: Audit) -> str:
    template = environment(Path(__file__).parent).get_template("verdict.html")
    codes = dict.fromkeys(each.code for each in result.findings)
    return template.render(
        a=result,
        r=SimpleNamespace(date=result.time, release=result.version, limits=result.limits),
        is_offline=isinstance(result, Verification),
        meanings={code: FINDINGS[code].explanation for code in codes if code in FINDINGS},
        counted=counted,
    )
