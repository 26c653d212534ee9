"""The backlog's and reconciliation's pages."""

import re
import tomllib
from pathlib import Path

from payments_worker.services.backlog import source
from payments_worker.settings.source import SourceSettings
from tests.support.pages import snippets, spans, text_of
from tests.support.servers import execute


def test_the_import_commands_run(make_cli, terminal):
    terminal.cli = make_cli()
    Path("backlog.csv").write_text(snippets("backlog.md", "csv")[0])

    printed = terminal.type(snippets("backlog.md", "sh")[0])

    assert re.findall(r"^(Would import|Imported) 2;", printed, re.M) == ["Would import", "Imported"]
    amounts = [terminal.cli.world.transaction(name).amount_minor for name in ("t-1001", "t-1002")]
    assert amounts == [4990, 12000]


def test_the_page_names_every_source_setting():
    assert set(SourceSettings.model_fields) <= set(spans(text_of("backlog.md")))


def test_the_source_section_polls(make_world, database_url):
    execute(
        database_url,
        """CREATE TABLE charges AS SELECT 7 AS id, 'p' AS payment_id, 'van_a' AS provider,
        4990 AS amount_minor, 'EUR' AS currency,
        timestamptz '2027-01-04 08:59Z' AS sent_at, 'TIMEOUT' AS status""",
    )
    section = tomllib.loads(snippets("backlog.md", "toml")[0])["source"]
    world = make_world(source=section | {"url": database_url})

    assert source.poll(world.core, world.settings.source) == {"accepted": 1}


def test_reconciling_finds_what_was_failed_in_error(make_cli, terminal):
    terminal.cli = make_cli()
    world = terminal.cli.world
    world.report("t-1")
    terminal.cli("resolve", "t-1", "--as", "failed", "--reason", "none was received")
    for file in ("report.csv", "gateway.csv"):
        Path(file).write_text("transaction_id,amount,currency\nt-1,49.90,EUR\n")

    terminal.type(*snippets("reconciliation.md", "sh"))

    assert world.state("t-1") == "SUCCESS"
    assert Path("exceptions.xlsx").exists()
