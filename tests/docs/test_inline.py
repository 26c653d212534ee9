"""The commands and routes that the pages name in passing."""

import re
from pathlib import Path

import tomli_w

from payments_worker.cli import COMMANDS, main
from tests.support import config
from tests.support.pages import README, spans, text_of, words

PAGES = [README, "runbook.md", "states.md", "monitoring.md", "configuration.md"]
PAGES += ["integration.md", "operations.md", "deployment.md"]
SPANS = sorted({each.removeprefix("payments-worker ") for page in PAGES for each in spans(text_of(page))})

# They run until they are stopped, so here they are only parsed.
SERVERS = {"up", "demo", "api", "sandbox"}

# For each command: what a mention may leave out, and what it must then print. ID is an open transaction.
RUNS = {
    "actions": ("", "", "Actor|No action"),
    "cases": ("", "", "amount_mismatch"),
    "cases close": ("ID", "--reason why", "Closed 1 case"),
    "check": ("", "", "takes connections"),
    "events failed": ("", "", "given up on"),
    "events resend": ("", "", "Sending the events"),
    "import": ("backlog.csv", "", "Imported 1"),
    "init": ("", "", "Wrote"),
    "list": ("", "", "ID"),
    "migrate": ("", "", "up to date|CREATE TABLE"),
    "observed": ("", "", "held nothing back"),
    "providers mode": ("NAME paused", "", "The mode of van_a is"),
    "providers release": ("NAME", "--reason why", "Nothing is held"),
    "providers try": ("NAME ID", "", "Read as SUCCESS"),
    "reconcile": ("report.csv", "--provider NAME", "Recorded as run"),
    "redrive": ("ID", "", "re-driven|already due"),
    "resolve": ("ID", "--as failed --version SEEN --reason why", "1 resolved as"),
    "resume": ("", "--reason why", "No restore"),
    "show": ("ID", "", "ID: charge of 49.90 EUR"),
    "status": ("", "", r"\d open"),
}


def mentioned():
    """Each command's name and arguments. A group's bare name, such as `events`, is a setting's too."""
    for span in SPANS:
        if span.partition(" ")[0] in COMMANDS and span not in ("events", "providers") and "=" not in span:
            given = words(span)
            length = 2 if " ".join(given[:2]) in RUNS else 1
            yield " ".join(given[:length]), given[length:]


def test_every_command_that_is_mentioned_runs(make_cli, terminal, sandbox, database_url):
    providers = {name: config.provider(sandbox.url) for name in ("van_a", "van_b")}
    events = {"url": sandbox.url, "secret": config.EVENTS_SECRET}
    cli = make_cli(providers=providers, events=events)
    world = cli.world
    Path("elsewhere.toml").write_text(tomli_w.dumps({"providers": providers}))
    terminal.export(PAYMENTS_WORKER_CONFIG="elsewhere.toml", DATABASE_URL=database_url)
    ran = set()

    for number, (name, given) in enumerate(mentioned()):
        if name in SERVERS:
            main.get_command(None, name).make_context(name, given)
            continue
        transaction = f"t-{number}"
        sandbox.seed(transaction, 4990, "EUR")
        world.report(transaction)
        world.tell(transaction, "SUCCESS", amount_minor=1)
        Path("report.csv").write_text(f"transaction_id,amount,currency\n{transaction},49.90,EUR\n")
        row = world.fields(f"old-{number}")
        Path("backlog.csv").write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
        (case,) = [each["id"] for each in cli.json("cases")["cases"] if each["transaction_id"] == transaction]
        subject, options, expected = RUNS[name]
        if {"ID", "NAME", "van_a"} & set(given):
            subject = ""
        filled = {"ID": case if name == "cases close" else transaction, "NAME": "van_a"}
        filled["SEEN"] = world.transaction(transaction).version
        arguments = [filled.get(each, each) for each in words(f"{name} {subject} {options}") + given]

        printed = cli(*arguments).output

        assert re.search(expected.replace("ID", transaction), printed), (arguments, printed)
        ran.add(name)
    assert ran >= {"status", "show", "redrive", "resolve", "cases close", "events resend"}


def test_every_route_that_is_mentioned_answers(world):
    world.report("x")
    routes = [each.split()[:2] for each in SPANS if re.match("(GET|POST) /", each)]
    routes += [("GET", each) for each in SPANS if each in ("/healthz", "/readyz", "/openapi.json")]
    assert len(routes) > 10

    for method, path in routes:
        status = world.api.request(
            method, path.replace("NAME", "van_a").format(id="x", name="van_a")
        ).status_code
        # Without a body, a POST may be refused, but only by its own route.
        assert status == 200 if method == "GET" else status not in (404, 405), (method, path, status)
