"""Times all that `surface` lists on a small home, a large one and a wide one, the slowest first.

It all runs in this process, so no figure includes a command's imports. `start` measures those.
Each is the first call of its kind on its home, so that nothing is hidden by a cache.
"""

import contextlib
import csv
import datetime
import gc
import io
import json
import random
import re
import shutil
import time
from collections import defaultdict
from types import SimpleNamespace

import surface
from bench import run, say, tape
from fastapi.testclient import TestClient
from payments import LOAN_FLAGS, ROW_FLAGS, dated_loans, payment

from scoretrail.api import Client
from scoretrail.api.cli import main
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.home import Home

_SMALL, _COLUMNS, _TIMES_AS_WIDE = 1000, 25, 8
_SUBJECTS = {
    **{"models": "model", "decisions": "decision", "records": "record", "runs": "run"},
    **{"validations": "validation", "jobs": "job", "portfolios": "portfolio"},
}
"""By the word before an ID in a path. After any other, it is the decision's."""


def sweep(scratch, options):
    sizes = {
        "small": (_SMALL, _COLUMNS),
        "large": (options.loans, _COLUMNS),
        "wide": (_SMALL, _TIMES_AS_WIDE * _COLUMNS),
    }
    built = {
        name: (options.aged or scratch) / f"{rows}x{width}" for name, (rows, width) in sizes.items()
    }
    for name, folder in built.items():
        if not (folder / "subjects.json").exists():
            _build(folder, *sizes[name])
    gc.set_threshold(1_000_000)  # As a command does.
    times = defaultdict(dict)
    for name, folder in {"first": built["small"], **built}.items():  # The first pays for imports.
        for way in (_commands, _routes, _calls):
            own = shutil.copytree(folder, scratch / "copy")
            for task, work in way(_subjects(own)):
                if re.search(options.only, task):
                    times[task][name] = _milliseconds(task, work)
            shutil.rmtree(own)
    say(f"CPU ms with {', '.join(f'{n:,} loans of {w} columns' for n, w in sizes.values())}")
    for task, own in sorted(times.items(), key=lambda each: -max(map(each[1].get, sizes))):
        say(f"{''.join(f'{own[name]:8,.0f}' for name in sizes)}  {task[:90]}")


def _milliseconds(task, work):
    started = time.process_time()
    if fault := work():
        say(f"FAILED, so its time means nothing: {task}: {fault[:200]}")
    return 1000 * (time.process_time() - started)


def _loans(count, start, width, year=0):
    rng = random.Random(start)
    for loan in dated_loans(count, start):
        made = datetime.date.fromisoformat(loan["made"]) + datetime.timedelta(days=365 * year)
        more = {f"MORE_{n}": round(rng.gauss(0, 100)) for n in range(width - _COLUMNS)}
        yield loan | more | {"made": str(made), "made_up": rng.choice("abc")}


def _payments(rows):
    rng = random.Random(0)
    for row in rows:
        for month in range(1, 7):
            due = datetime.date.fromisoformat(row["made"]) + datetime.timedelta(days=30 * month)
            yield payment(rng, row["ID"], str(due), row["default_payment_next_month"])


def _build(folder, count, width):
    """Loans with their payments, two scorecards, and half as many later loans, all decided."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    key, rows = folder / "key", list(_loans(count, 0, width))

    def command(*words):
        return run(folder / "home", *words).answer

    command("import", tape(folder / "file.csv", rows), *LOAN_FLAGS)
    train = "train", "p", "--recipe", "scorecard", "--effort", "quick"
    model, other = (command(*train, "--seed", seed)["model_id"] for seed in (1, 2))
    command("import", tape(folder / "file.csv", _payments(rows)), *ROW_FLAGS)
    command("users", "add", "validator", "--role", "validator", "--key-file", key)
    for each in (other, model):
        command("approve", each, "--cutoff", "0.25", "--key-file", key)
    later = tape(folder / "file.csv", _loans(count // 2, count, width, year=1))
    command("decide", "p", later, "--out", folder / "decided.csv")
    command("import", later, "--portfolio", "p")
    with (folder / "decided.csv").open() as file:
        decision = next(row["decision_id"] for row in csv.DictReader(file) if row["reason_1"])
    subjects = {
        **{"model": model, "other": other, "decision": decision},
        "validation": command("validate", model)["validation_id"],
        "record": command("record", "p", "--key", "7")["uid"],
        "portfolio": command("portfolios", "show", "p")["portfolio_id"],
        "run": command("runs", "list")["runs"][0]["run_id"],
        "token": command("users", "add", "admin", "--role", "admin")["token"],
        "width": width,
    }
    command("checkpoint", "--out", folder / "checkpoint")
    command("bundle", decision, "--out", folder / "bundle")
    (folder / "subjects.json").write_text(json.dumps(subjects))


def _subjects(folder):
    """What the examples name. Each home gets files of the same length."""
    known = SimpleNamespace(**json.loads((folder / "subjects.json").read_text()), folder=folder)
    vars(known).update({name: folder / name for name in ("home", "key", "bundle", "checkpoint")})
    new = list(_loans(101, 10**8, known.width, year=1))
    known.loan = new.pop()
    known.applicant = {name: str(value) for name, value in known.loan.items() if name != "ID"}
    known.applicants = tape(folder / "applicants.csv", _loans(100, 10**9, known.width, year=1))
    known.new_loans = tape(folder / "new_loans.csv", new)
    known.new_rows = tape(folder / "new_rows.csv", _payments(new))
    with _browser(known) as browser:
        job = browser.post("/v1/portfolios/p/jobs", json={"recipe": "scorecard", "seed": 3})
        known.job, known.number = job.json()["job_id"], 5
        known.name = min(path.name for path in (known.home / "artefacts").iterdir())
        known.batch = 2
    return known


def _commands(known):
    values = " ".join(f"--value={name}={value}" for name, value in known.applicant.items())
    for place, example in enumerate(surface.command_examples()):
        words = example.format(**vars(known), values=values, out=known.folder / str(place)).split()

        def work(words=words):
            said = io.StringIO()
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
                code = main.run(["--home", str(known.home), *words])
            return code and said.getvalue()

        yield example, work


@contextlib.contextmanager
def _browser(known):
    with Home(known.home) as home:
        app = create_app(home, Settings(home=known.home))
        with TestClient(app, headers={"Authorization": f"Bearer {known.token}"}) as browser:
            yield browser


def _routes(known):
    with _browser(known) as browser:

        def csrf(path):
            return re.search(r'name="csrf" value="([^"]+)"', browser.get(path).text)[1]

        signing_in = csrf("/sign-in")
        browser.post("/sign-in", data={"csrf": signing_in, "token": known.token})
        signed_in = csrf("/chain")
        for example in surface.route_examples(browser.app):
            method, path, body = _request(example, known)
            if not path.startswith("/v1/"):
                body |= {"csrf": signing_in if path == "/sign-in" else signed_in}
            sent = {"json" if path.startswith("/v1/") and "file" not in body else "data": body}
            if "file" in body:
                file = getattr(known, body.pop("file"))
                sent["files"] = {"file": (file.name, file.read_bytes())}

            def work(method=method, path=path, sent=sent if method != "GET" else {}):
                answer = browser.request(method, path, **sent)
                return answer.is_error and f"{answer.status_code} {_gist(answer.text)}"

            yield example, work


def _request(example, known):
    method, path, *body = example.split(" ", 2)
    subject = _SUBJECTS.get(path.partition("/{id}")[0].rpartition("/")[2], "decision")
    named = vars(known) | {"id": getattr(known, subject)}
    text = re.sub(r"\{(\w+)\}", lambda name: str(named[name[1]]), "".join(body) or "{}")
    form = {f"column:{name}": value for name, value in known.loan.items()}
    for word, value in {"APPLICANT": known.applicant, "LOAN": known.loan, "FORM": form}.items():
        text = text.replace(word, json.dumps(value))
    return method, path.format(**named), json.loads(text)


def _gist(answer):
    """A page's alert, or else the whole answer."""
    alert = re.search(r'role="alert".*', answer, re.DOTALL)
    return " ".join(re.sub("<.*?>", " ", alert[0]).split()) if alert else answer


def _calls(known):
    with Client(known.home) as client:
        model = client.model(known.model)
        for name, call in surface.call_examples().items():

            def work(call=call):
                try:
                    call(client, model, known)
                except ValueError as refusal:
                    return str(refusal)
                return None

            yield name, work
