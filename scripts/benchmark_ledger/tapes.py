"""A portfolio's first tape and its second, a deep audit of both, and a very wide tape."""

import random

from bench import FLAGS, compare, loans, run, tape

_LOANS = 30_000


def _a_month_later(rows):
    rng = random.Random(1)
    for row in rows:
        is_bad = row["default_payment_next_month"] or rng.random() < 0.01
        balances = {name: row[name] - rng.randint(1, 500) for name in ("FIELD_C", "FIELD_D")}
        yield row | balances | {"default_payment_next_month": int(is_bad)}


def _ratios(count, width):
    rng = random.Random(2)
    for number in range(count):
        ratios = {f"RATIO_{n}": round(rng.lognormvariate(n % 5, 1), 4) for n in range(width - 2)}
        yield {"ID": number, **ratios, "default_payment_next_month": int(rng.random() < 0.1)}


def monthly(scratch, options):
    first = tape(scratch / "first.csv", loans(_LOANS))
    second = tape(scratch / "second.csv", _a_month_later(loans(_LOANS)))

    def work(program, home):
        imported = run(home, "import", first, *FLAGS, program=program)
        amended = run(home, "import", second, *FLAGS, "--amend", program=program)
        audited = run(home, "audit", "--deep", program=program)
        assert imported.answer["registered"] == amended.answer["amended"] == _LOANS
        assert audited.answer["verdict"] == "verified"
        return {
            f"importing {_LOANS:,} loans": imported.cpu,
            "amending them all": amended.cpu,
            "audit --deep": audited.cpu,
        }

    compare(work, scratch, options)


def wide(scratch, options):
    for count in (500, 3000):
        file = tape(scratch / "wide.csv", _ratios(count, 1000))

        def work(program, home, file=file, count=count):
            imported = run(home, "import", file, *FLAGS, program=program)
            assert imported.answer["registered"] == count
            return {f"importing {count:,} loans of 1,000 columns": imported.cpu}

        compare(work, scratch / str(count), options)
