"""Whole commands that do little, and three tasks on inputs of two sizes."""

import csv
import random
import re

import httpx
from bench import FLAGS, compare, go_live, latencies, loans, run, say, serving, tape
from payments import LOAN_FLAGS, dated_loans


def starting(scratch, options):
    """Each program decides with the default model that it trains itself."""
    file, [applicant] = options.taiwan or tape(scratch / "t.csv", loans(30_000)), _first(options)
    values = [f"--value={name}={value}" for name, value in applicant.items() if name != "ID"]
    homes = {}

    def work(program, _):
        if program not in homes:
            homes[program] = scratch / f"home{len(homes)}"
            run(homes[program], "import", file, *FLAGS, program=program)
            go_live(homes[program], program=program)
        commands = {
            "deciding one applicant": ["decide", "p", *values],
            "decisions list": ["decisions", "list", "p"],
            "models list": ["models", "list"],
            "chain status": ["chain", "status"],
        }
        return {n: run(homes[program], *each, program=program).cpu for n, each in commands.items()}

    compare(work, scratch, options)


def _first(options):
    if not options.taiwan:
        return list(loans(1, start=10**6))
    with options.taiwan.open() as file:
        return [next(csv.DictReader(file))]


def growing(scratch, _):
    for part in (_until, _profile, _bad_rate):
        (folder := scratch / part.__name__).mkdir()
        part(folder)


def _until(scratch):
    home, times = scratch / "home", []
    run(home, "import", tape(scratch / "t.csv", loans(2000)), *FLAGS)
    go_live(home, "--recipe", "scorecard")
    for start, count in ((10**6, 100), (2 * 10**6, 3000), (3 * 10**6, 27_000)):
        file = tape(scratch / "t.csv", loans(count, start))
        run(home, "decide", "p", file, "--out", scratch / "decided.csv")
        if start == 10**6:
            until = run(home, "decisions", "list", "p").answer["decisions"][0]["time"]
        else:
            listings = [run(home, "decisions", "list", "p", "--until", until) for _ in range(3)]
            assert listings[0].answer["decisions"][0]["number"] == 100
            times.append(min(each.cpu for each in listings))
    _growth("decisions list --until, with 3,000 and 30,000 newer ones, CPU s", times)


def _profile(scratch):
    rng, times = random.Random(0), []
    for width in (50, 500):
        rows = (
            {
                **{f"X{n}": _cell(rng, n) for n in range(width)},
                **{name: loan[name] for name in ("ID", "default_payment_next_month")},
            }
            for loan in loans(5000)
        )
        run(home := scratch / str(width), "import", tape(scratch / "t.csv", rows), *FLAGS)
        times.append(run(home, "profile", "p", "--out", scratch / "profile.html").cpu)
    _growth("profile, of 50 and 500 columns, CPU s", times)


def _cell(rng, column):
    """Every fourth column is a category, and every third has blanks."""
    if column % 3 == 0 and rng.random() < 0.1:
        return ""
    return rng.choice("ABCDEFGH") if column % 4 == 0 else round(rng.lognormvariate(5, 1), 1)


def _bad_rate(scratch):
    times = []
    for count in (10_000, 100_000):
        home = scratch / str(count)
        run(home, "import", tape(scratch / "t.csv", dated_loans(count)), *LOAN_FLAGS)
        token = run(home, "users", "add", "admin", "--role", "admin").answer["token"]
        times.append(min(_first_bad_rate(home, token) for _ in range(3)))
    _growth("a server's first bad rate, of 10,000 and 100,000 records, ms", times)


def _first_bad_rate(home, token):
    with serving(home) as url, httpx.Client(base_url=url, timeout=600) as client:
        csrf = re.search(r'name="csrf" value="([^"]+)"', client.get("/sign-in").text)[1]
        client.post("/sign-in", data={"csrf": csrf, "token": token})
        return latencies(
            lambda path: client.get(path).raise_for_status(), ["/portfolios/p/bad-rate"]
        )[0]


def _growth(what, times):
    say(f"{what}: {times[0]:,.2f} and {times[1]:,.2f}, growth {times[1] / times[0]:.2f}")
