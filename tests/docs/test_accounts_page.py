import shlex
import tomllib

from tests.support.pages import snippets


def test_the_commands_set_list_and_remove_an_account(make_cli, terminal, monkeypatch):
    cli = terminal.cli = make_cli(**tomllib.loads(snippets("accounts.md", "toml")[0]))
    first, *rest = "".join(snippets("accounts.md", "sh")).splitlines()
    echo, command = map(shlex.split, first.split("|"))

    cli(*command[1:], stdin=echo[1])
    assert cli.world.core.accounts.lack("van_a", "shop-1") is None
    printed = terminal.type("\n".join(rest))

    assert ("shop-1" in printed.split("erased")[0], "key-of" in printed) == (True, False)
    assert cli.json("accounts", "list") == {"accounts": []}
    monkeypatch.setattr("payments_worker.cli.providers.load_settings", lambda: cli.world.settings)
    assert "no account" in cli("providers", "try", "van_a", "t", "--merchant-id", "shop-1", status=1).stderr
