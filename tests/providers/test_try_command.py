import json
import shlex
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from payments_worker.cli.providers import providers
from tests.providers.mapped import ROOT, reply, snippets
from tests.providers.serving import served
from tests.providers.van_doubles import Dozn, Hyphen


@pytest.fixture
def serve():
    """Puts a double's `handle` on a loopback port."""

    with ExitStack() as stack:
        yield lambda handle: stack.enter_context(served(handle))


@pytest.fixture
def try_with(tmp_path):
    def invoke(section, *arguments):
        config = tmp_path / "config.toml"
        config.write_text(f"[providers.van]\n{section}")
        return CliRunner().invoke(providers, ["try", *arguments], env={"PAYMENTS_WORKER_CONFIG": str(config)})

    return invoke


def run_documented(name, **changes):
    """Runs the page's shell snippet, with the double's address and credentials in place of the provider's."""
    *exports, command = map(shlex.split, snippets(f"{name}.md", "sh")[0].replace("\\\n", "").splitlines())
    environment = dict(export[1].split("=", 1) for export in exports)
    environment["PAYMENTS_WORKER_CONFIG"] = str(ROOT / environment["PAYMENTS_WORKER_CONFIG"])
    environment |= {
        f"PAYMENTS_WORKER_PROVIDERS__{name}__{key}".upper(): text for key, text in changes.items()
    }
    return CliRunner().invoke(providers, command[2:], env=environment)


def test_dozn_example_resolves_a_transfer_with_configuration_alone(serve):
    dozn = Dozn()
    changes = {"base_url": serve(dozn.handle), "api_key": "dozn-key", "secrets__org_code": "10000262"}
    dozn.ledger["20270102", 4211] = ("VTIM", 150000)
    unknown = run_documented("dozn", **changes)
    dozn.ledger["20270102", 4211] = ("0000", 150000)
    paid = run_documented("dozn", **changes)

    assert unknown.exit_code == 1
    assert "Read as NO_ANSWER\n  code: VTIM" in unknown.output
    assert paid.exit_code == 0
    assert '> {"api_key":"[hidden]","org_code":"[hidden]","org_telegram_no":4211,' in paid.output
    assert "Read as SUCCESS\n  amount: 150,000 KRW\n  provider_reference: N1" in paid.output


def test_hyphen_example_refuses_a_transfer_to_another_account(serve):
    hyphen = Hyphen()
    hyphen.ledger["20270102", 4211] = ("0000", 150000)
    secrets = {"secrets__ekey": "e+&=", "secrets__msalt": 'sa"lt'}

    result = run_documented("hyphen", base_url=serve(hyphen.handle) + "/ksnet", **secrets)

    assert "reason: the reply is about another reference" in result.output
    assert result.output.count("[hidden]") == 3


def test_no_credential_is_shown_even_when_echoed(serve, try_with):
    def echo(request):
        if request.url == "/token":
            return reply({"access_token": "granted-1", "note": request.headers["Authorization"]})
        return reply(f"\x1b[2J{request.headers['Authorization']} {request.url}".encode(), 400)

    url = serve(echo)
    section = f"""base_url = "{url}"
        secrets.pin = "pin 1/2"
        oauth = {{ token_url = "{url}/token", client_id = "id", client_secret = "client-1" }}
        inquiry.method = "GET"
        inquiry.path = "/{{transaction_id}}"
        inquiry.query = {{ p = "{{secrets.pin}}", api_key = "inline-1" }}"""

    text, as_json = try_with(section, "van", "t1").output, try_with(section, "van", "t1", "--json").output

    assert "< HTTP 400" in text
    for planted in ("granted-1", "aWQ6Y2xpZW50LTE", "pin", "inline-1", "\x1b"):
        assert planted not in text + as_json
    assert len(json.loads(as_json)["exchanges"]) == 2
    assert json.loads(as_json)["answer"]["status"] == "NO_ANSWER"


def test_dropped_call_is_shown_without_a_reply(serve, try_with):
    url = serve(lambda _: reply(b"", 1))

    result = try_with(f'base_url = "{url}"', "van", "t1")

    assert "< no reply" in result.output
    assert "timeout_type: socket" in result.output


@pytest.mark.parametrize(
    ("section", "arguments", "message"),
    [
        ("", ["other", "t1"], "There is no [providers.other]. Configured: van."),
        ("has_inquiry = false", ["van", "t1"], "van has no inquiry"),
        ("colour = 1", ["van", "t1"], "providers.van.colour: unknown setting"),
        ("", ["van", "t1", "--lookup", "day"], "KEY=VALUE"),
        ("", ["van", "t1", "--sent-at", "2027-01-02"], "with its zone"),
    ],
)
def test_mistake_is_named(serve, try_with, section, arguments, message):
    result = try_with(f'base_url = "{serve(pytest.fail)}"\n{section}', *arguments)

    assert result.exit_code != 0
    assert message in result.output
