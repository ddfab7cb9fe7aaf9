"""The demo's witness: it cosigns the ledger, and refuses a history that was rewritten."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from scoretrail.api.cli.session import Session
from scoretrail.api.cli.witnesses import show_logs, show_witnesses
from scoretrail.ledger.admin.backups import restore
from scoretrail.ledger.audit import cosigning, witnesses
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import ScoretrailError
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionService


def show_witnessing(
    session: Session, home: Home, backup: Path, portfolio: str, applicant: Mapping[str, object]
) -> witnesses.WitnessView:
    """`backup` is of the home before it decided the applicant. Returns the witness's refusal."""
    output = session.output
    with tempfile.TemporaryDirectory() as scratch, _serving(Path(scratch), home) as (url, key):
        output.say("\n8. An auditor's witness cosigns the ledger, here on loopback", "bold cyan")
        show_witnesses(output, [honest := witnesses.add(home, url, key)])
        witnesses.remove(home, key)

        output.say("\n9. The lender goes back to a backup, and decides otherwise", "bold cyan")
        with backup.open("rb") as file:
            restore(file, Path(scratch) / "rewritten", Backends())
        with Home(Path(scratch) / "rewritten") as rewritten:
            milder = tape_of([{**applicant, "duration_in_month": 6, "credit_amount": 900}])
            list(DecisionService(rewritten).decide(portfolio, milder, session.user))
            anchor(rewritten)
            show_witnesses(output, [refused := witnesses.add(rewritten, url, key)])
        output.say("The witness keeps both sides:")
        with Home(Path(scratch) / "witness") as witness:
            show_logs(output, cosigning.logs(witness))
    if (honest.state, refused.state) != ("cosigning", "refusing"):
        raise ScoretrailError("The witness did not tell the two histories apart.")
    return refused


@contextmanager
def _serving(folder: Path, lender: Home) -> Iterator[tuple[str, str]]:
    """A witness's address and key."""
    program = [sys.executable, "-P", "-c", "from scoretrail.api.cli.main import main; main()"]
    options = ["--port", "0", "--log", str(lender.signer.public), "--home", str(folder / "witness")]
    own = {name: value for name, value in os.environ.items() if not name.startswith("SCORETRAIL_")}
    command = [*program, "witness", "serve", "--json", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=own
    ) as process:
        try:
            ready = json.loads(process.stdout.readline() if process.stdout else "")
            yield ready["url"], ready["key"]
        finally:
            process.terminate()
