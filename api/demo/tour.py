"""The demo's steps. Each calls the use case that the command of the same name does."""

import shlex
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.resources import as_file, files
from pathlib import Path

from scoretrail.api.cli.auditing import show_audit, show_lineage
from scoretrail.api.cli.importing import show_counts
from scoretrail.api.cli.models import show_figures
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.training import train_here
from scoretrail.api.cli.watchers import ImportWatcher
from scoretrail.ledger.audit.verdict import Audit, audit
from scoretrail.ledger.errors import IntegrityFailure, ScoretrailError
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.imports import Summary, Terms, import_tape
from scoretrail.ledger.records.lineage import lineage
from scoretrail.ledger.tapes.options import Reading, Roles
from scoretrail.ledger.tapes.tape import open_tape
from scoretrail.pipeline.ledgered.jobs import Request

PORTFOLIO = "german"


def tour(session: Session) -> dict[str, object]:
    screen = session.screen
    folder = Path(tempfile.mkdtemp(prefix="scoretrail-demo-"))
    tape = folder / "german_credit.csv"
    with as_file(files("scoretrail.api.demo") / tape.name) as shipped:
        shutil.copyfile(shipped, tape)

    with Home(folder / "home") as home:
        screen.say("1. Register 1,000 German loans (H. Hofmann, UCI, CC BY 4.0)", "bold cyan")
        first = _register(session, home, tape)
        screen.say(
            "\n2. Send the same file again: each record is refused as a duplicate", "bold cyan"
        )
        again = _register(session, home, tape)

        screen.say("\n3. Verify the records against the chain, and train on them", "bold cyan")
        model = train_here(session, home, PORTFOLIO, Request(effort="quick"))
        show_figures(screen, model)

        screen.say("\n4. The model's lineage, each step a transaction", "bold cyan")
        show_lineage(screen, lineage(home, model.model_id))

        screen.say("\n5. Audit it", "bold cyan")
        honest = audit(home)
        show_audit(screen, honest)
        if honest.verdict != "verified":
            raise IntegrityFailure(honest.findings)

    screen.say("\n6. In a copy of the database, turn one default into a repaid loan", "bold cyan")
    tampered = _audit_tampered_copy(home.path, model.model_id)
    show_audit(screen, tampered)
    if tampered.verdict != "failed":
        raise ScoretrailError("The audit did not catch the tampered copy.")

    short = model.model_id[:12]
    screen.say("\nTry next, on the demo's data", "bold cyan")
    for line in (
        f"export SCORETRAIL_HOME={shlex.quote(str(home.path))}",
        f"scoretrail report {short} --out report.html",
        f"scoretrail predict {short} {shlex.quote(str(tape))} --out pds.csv",
        f"scoretrail train {PORTFOLIO} --recipe scorecard",
        "scoretrail serve",
    ):
        screen.say(f"  {line}")
    return {
        "home": home.path,
        "registered": first.registered,
        "duplicates": again.duplicates,
        "model_id": model.model_id,
        "metrics": model.metrics,
        "audit": honest,
        "tampered_audit": tampered,
    }


def _register(session: Session, home: Home, path: Path) -> Summary:
    terms = Terms(roles=Roles(target="creditability", bad=("bad",)))
    tape = open_tape(session.open(path), path.name, Reading())
    with session.screen.bar() as bar:
        summary = import_tape(
            home, PORTFOLIO, tape, terms, session.user, ImportWatcher(session, bar)
        )
    show_counts(session.screen, summary)
    return summary


def _audit_tampered_copy(original: Path, model_id: str) -> Audit:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(original, Path(scratch) / "home")
        with closing(sqlite3.connect(copy / "store.sqlite")) as database, database:
            database.execute(
                "UPDATE records SET content = replace(content, :bad, :good)"
                " WHERE rowid = (SELECT min(rowid) FROM records WHERE instr(content, :bad))",
                {"bad": '"creditability":"bad"', "good": '"creditability":"good"'},
            )
        with Home(copy) as home:
            return audit(home, model_id)
