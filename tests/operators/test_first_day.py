"""The operator's pages, followed line by line."""

import shlex

from tests.support import config
from tests.support.pages import snippets


def commands(page):
    lines = "".join(snippets(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("payments-worker")]


def test_an_incident_a_roll_out_and_a_reconciliation(make_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli = make_cli(events={"url": "http://gateway/hooks", "secret": config.EVENTS_SECRET})
    world = cli.world
    names = [f"p_{8841 + number}:1" for number in range(20)]
    for name in names:
        world.script(name, inquiries=("error",), repeat_last=True)
        world.report(name)
    world.run(minutes=30)

    for command in commands("operations.md"):
        if command[:2] == ["cases", "close"] and command[2].isdigit():
            command[2] = cli.json("cases")["cases"][0]["id"]
        cli(*command)

    assert [world.state(name) for name in names] == ["SUCCESS"] + ["FAILED"] * 19
    assert len(cli.json("actions")["actions"]) >= 4

    for file in ("report.csv", "gateway.csv"):
        (tmp_path / file).write_text(f"transaction_id,amount,currency\n{names[1]},49.90,EUR\n")
    for command in commands("reconciliation.md"):
        cli(*command)

    assert world.state(names[1]) == "SUCCESS"
    assert (tmp_path / "exceptions.xlsx").exists()
