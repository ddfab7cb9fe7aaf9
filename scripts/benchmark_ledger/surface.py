"""Every command, route, page and client call, as the product itself lists them, with an example.

A GET that takes nothing but its path needs no example. Anything else that has none, and is not in
LEFT_OUT, stops the sweep. The examples run in order, so those that change the most come last.
"""

import inspect
import re

import typer

from scoretrail.api.cli.main import app as commands
from scoretrail.api.client.client import Client
from scoretrail.api.client.model import Model
from scoretrail.api.console import site

LEFT_OUT = {
    "training has scripts/benchmark_models": """
        train, alternatives, reproduce, demo, Client.train, Model.alternatives,
        POST /v1/models/{id}/reproductions, GET /v1/models/{id}/alternatives,
        GET /v1/models/{id}/alternatives/report""",
    "they run until they are stopped": "serve, worker, witness serve",
    "they need a node or a witness": """
        chain deploy, chain invite, chain attach, witness add, witness remove, witness resume,
        witness reset, witness restart""",
    "they end what the others need": "POST /sign-out, Client.close",
    "they only confirm what a command here does": """
        POST /v1/models/{id}/reviews, POST /models/{id}/retirement, POST /models/{id}/rollback""",
    "they need a running job, or a search": "POST /runs, POST /runs/{id}/cancel, GET /search",
}

COMMANDS = """
    portfolios list
    portfolios show p
    portfolios schema p
    tables list p
    tables show p payments
    tables rows p payments 7
    record p --key 7
    decide p {values}
    decide p {applicants} --out {out}.csv
    decide p {applicants} --out {out}.csv --dry-run
    decide p --dry-run --from {decision} --vary FIELD_A
    decisions list p
    decisions list p --until 2020-01-01
    decisions list p --decision refer
    decisions show {decision}
    receipt {decision} --out {out}.txt
    notice-template us
    impact p
    roll-rates p payments.days_late --band 30 --out {out}.html
    profile p --out {out}.html
    runs list
    runs show {run}
    jobs list
    models list
    models show {model}
    models settings {model}
    models test-rows {model} --out {out}.csv
    models export {model} --format pmml --out {out}.pmml
    report {model} --out {out}.html
    predict {model} {applicants} --out {out}.csv
    cutoffs {model}
    compare {model} {other}
    export p --out {out}.csv
    policy try {model} --cutoff 0.3
    policy export p
    live p
    monitor p
    monitor p --last 100
    validate {model}
    validations list {model}
    validations show {validation}
    audit
    audit {decision}
    checkpoint --out {out}.json
    bundle {decision} --out {out}.json
    verify {bundle} --checkpoint {checkpoint}
    link {bundle} {checkpoint} --out {out}.json
    lineage {record}
    lineage {model}
    lineage {decision}
    reconcile p
    model-records {model}
    activity
    witness key
    witness list
    witness logs
    users add somebody --role auditor
    users list
    users revoke somebody
    chain status
    relay
    repair
    backup --out {folder}/backup
    restore {folder}/backup --home {folder}/restored
    chain reindex
    import {new_loans} --portfolio p
    recalibrate {model} --rate 0.2
    decisions override {decision} --to approve --reason benchmark
    jobs cancel {job}
    tables revise p payments --exclude channel
    erase p --key 11
    approve {other} --cutoff 0.3 --key-file {key}
    rollback p
    retire {other}
    reject {other} --key-file {key}
    portfolios revise p --exclude made_up
    chain rotate-key
"""

# After the path come the body's fields. `file` makes it an upload, and a page's is a form.
ROUTES = """
    POST /v1/portfolios/{portfolio}/decisions {"records": [APPLICANT]}
    POST /v1/portfolios/{portfolio}/decisions/file {"file": "applicants"}
    POST /v1/portfolios/{portfolio}/what-ifs {"records": [APPLICANT]}
    POST /v1/portfolios/{portfolio}/what-ifs/file {"file": "applicants"}
    POST /v1/models/{id}/predictions {"records": [APPLICANT]}
    POST /v1/models/{id}/predictions/file {"file": "applicants"}
    POST /v1/models/{id}/review-drafts {"rules": {"cutoff": "0.3"}}
    POST /v1/models/{id}/trials {"rules": {"cutoff": "0.3"}}
    POST /v1/models/{id}/trials/file {"file": "applicants"}
    POST /v1/models/{id}/test-rows {}
    POST /v1/models/{id}/exports {"format": "sql"}
    POST /v1/models/{id}/validations {}
    POST /v1/audit {}
    POST /v1/audit/report {}
    POST /v1/portfolios/{portfolio}/lookups {"key": ["7"]}
    POST /v1/portfolios/{portfolio}/row-lookups {"table": "payments", "link": "7"}
    POST /v1/portfolios/{portfolio}/link-lookups {"table": "payments", "link": "7"}
    POST /v1/portfolios/{portfolio}/exports {}
    POST /v1/portfolios/{portfolio}/reconciliation {"file": "applicants"}
    POST /v1/portfolios/{portfolio}/reconciliation/report {"file": "applicants"}
    POST /v1/portfolios/{portfolio}/reconciliation/file {"file": "applicants"}
    POST /v1/rpc {"id": 1, "method": "eth_blockNumber"}
    GET /v1/portfolios/{portfolio}/roll-rates?column=payments.days_late&bands=30
    GET /v1/portfolios/{portfolio}/roll-rates/report?column=payments.days_late&bands=30
    GET /v1/notice-template?name=us
    GET /v1/chain/headers?first=0&last=5
    GET /v1/evidence/blocks?first=0&last=5
    GET /v1/evidence/records?batch={batch}
    GET /v1/evidence/decisions?portfolio_id={portfolio}&first=1&size=100
    GET /portfolios/{id}/roll-rates.html?column=payments.days_late&bands=30
    GET /comparison?model={model}&model={other}
    POST /search {"text": "7"}
    POST /audit {"subject": "{decision}"}
    POST /checkpoint {}
    POST /bundle {"id": "{decision}"}
    POST /decisions/{id}/receipt {}
    POST /models/{id}/validations {}
    POST /models/{id}/exports {"format": "python"}
    POST /models/{id}/test-rows {}
    POST /models/{id}/what-if FORM
    POST /portfolios/{id}/applicant FORM
    POST /models/{id}/review {"cutoff": "0.3"}
    POST /portfolios/{id}/erasure {"keys": "12"}
    POST /portfolios/{id}/rows {"file": "new_rows", "table": "payments"}
    POST /new-portfolio/file {"file": "new_loans", "portfolio": "third"}
    POST /imports {"file": "new_loans", "portfolio": "p"}
    POST /v1/portfolios/{portfolio}/records {"records": [LOAN]}
    POST /v1/portfolios/{portfolio}/imports {"file": "new_loans"}
    POST /v1/portfolios {"name": "second", "sample": [LOAN]}
    POST /v1/portfolios/{portfolio}/jobs {"recipe": "scorecard"}
    POST /v1/jobs/{id}/cancel {}
    POST /v1/models/{id}/recalibrations {"rate": 0.2}
    POST /models/{id}/recalibrations {"rate": "0.21"}
    POST /v1/decisions/{id}/overrides {"decision": "approve", "reason": "benchmark"}
    POST /decisions/{id}/overrides {"decision": "decline", "reason": "benchmark"}
    PUT /v1/portfolios/{portfolio}/tables {"table": "payments", "roles": {"exclude": ["channel"]}}
    PUT /v1/portfolios/{portfolio}/schema {"roles": {"exclude": ["made_up"]}}
    POST /v1/portfolios/{portfolio}/erasures {"keys": [["11"]]}
    POST /v1/portfolios/{portfolio}/rollback {}
    POST /v1/models/{id}/retirement {}
    POST /sign-in {"token": "{token}"}
"""

# Each takes the client, the live model, and the home's subjects.
CALLS = {
    "Client.models": lambda client, model, s: client.models(),
    "Client.model": lambda client, model, s: client.model(s.model),
    "Client.profile": lambda client, model, s: client.profile("p"),
    "Client.roll_rates": lambda client, _, s: client.roll_rates(
        "p", column="payments.days_late", bands=["30"]
    ),
    "Client.decide": lambda client, model, s: client.decide("p", s.applicants),
    "Client.what_if": lambda client, model, s: client.what_if("p", s.decision),
    "Client.monitor": lambda client, model, s: client.monitor("p"),
    "Client.audit": lambda client, model, s: client.audit(s.decision),
    "Client.receipt": lambda client, model, s: client.receipt(s.decision),
    "Client.bundle": lambda client, model, s: client.bundle(s.decision, s.folder / "b.json"),
    "Client.checkpoint": lambda client, model, s: client.checkpoint(s.folder / "c.json"),
    "Client.verify": lambda client, _, s: client.verify(s.bundle, checkpoints=s.checkpoint),
    "Client.notice_template": lambda client, model, s: client.notice_template("us"),
    "Client.reconcile": lambda client, model, s: client.reconcile("p"),
    "Client.model_records": lambda client, model, s: client.model_records(model),
    "Model.report": lambda client, model, s: model.report(),
    "Model.table": lambda client, model, s: model.table("leaderboard"),
    "Model.leaderboard": lambda client, model, s: model.leaderboard(),
    "Model.points": lambda client, model, s: model.points(),
    "Model.cutoffs": lambda client, model, s: model.cutoffs(),
    "Model.test_rows": lambda client, model, s: model.test_rows(),
    "Model.compare": lambda client, model, s: model.compare(s.other),
    "Model.validate": lambda client, model, s: model.validate(),
    "Model.predict": lambda client, model, s: model.predict(s.applicants),
    "Model.settings": lambda client, model, s: model.settings(),
    "Model.export": lambda client, model, s: model.export("python", s.folder / "model.py"),
    "Model.try_policy": lambda client, model, s: model.try_policy(cutoff=0.3),
    "Model.policy_file": lambda client, model, s: model.policy_file(),
    "Model.draft": lambda client, model, s: model.draft(cutoff=0.3),
    "Model.recalibrate": lambda client, model, s: model.recalibrate(rate=0.2),
    "Client.register": lambda client, model, s: client.register("p", s.new_loans),
    "Model.approve": lambda client, model, s: model.approve(s.key, cutoff=0.3),
}


def command_examples():
    names = list(_names_under(typer.main.get_command(commands)))
    examples = _lines(COMMANDS)
    _require_all(names, [n for n in names if any(f"{e} ".startswith(f"{n} ") for e in examples)])
    return examples


def route_examples(app):
    """Of the API and of the console."""
    names = [
        f"{method.upper()} {path}"
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    ]
    pages = (route for module in site.MODULES for route in module.routes.routes)
    names += [f"{method} {route.path}" for route in pages for method in sorted(route.methods)]
    examples = _lines(ROUTES)
    given = {re.match(r"\S+ [^ ?]+", each)[0] for each in examples}
    plain = [n for n in names if n.startswith("GET ") and n not in given | _left_out()]
    _require_all(names, [*given, *plain])
    return plain + examples


def call_examples():
    names = [
        f"{cls.__name__}.{name}"
        for cls in (Client, Model)
        for name, _ in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_")
    ]
    _require_all(names, CALLS)
    return CALLS


def _names_under(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {each}" for each in _names_under(command))
        else:
            yield name


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def _left_out():
    return {name.strip() for names in LEFT_OUT.values() for name in names.split(",")}


def _require_all(names, covered):
    if forgotten := sorted({*names} - {*covered} - _left_out()):
        raise LookupError(f"These need an example in {__file__}: {', '.join(forgotten)}")
