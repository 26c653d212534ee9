"""What the providers' pages show, run as it is written."""

import re
import shlex
import tomllib

import pytest
from click.testing import CliRunner

from payments_worker.cli import main
from payments_worker.providers.double import example_transaction
from tests.providers.builtin.stripe_double import API_KEY, StripeDouble
from tests.providers.builtin.support import configured
from tests.providers.mapped import reply, snippets
from tests.providers.serving import served
from tests.providers.van_doubles import Dozn
from tests.support.pages import DOCS


def test_a_dozn_transfer_is_followed_past_midnight_until_the_bank_answers(follow):
    dozn = Dozn()
    world = follow("dozn", dozn, api_key="dozn-key", secrets={"org_code": "10000262"})
    states = []
    for code in ("VTIM", "0011", "0000"):
        dozn.ledger["20270102", 4211] = (code, 150000)
        world.run(minutes=3)
        states.append(world.state("payout-7731"))

    assert states == ["TIMEOUT", "PROCESSING", "SUCCESS"]
    assert (world.events("payout-7731")[-1], world.cases()) == ("succeeded", [])
    assert world.transaction("payout-7731").provider_reference == "N1"


def test_a_dozn_transfer_with_an_unmapped_code_stays_open_and_gets_a_case(follow):
    dozn = Dozn()
    dozn.ledger["20270102", 4211] = ("0031", 150000)
    world = follow("dozn", dozn, api_key="dozn-key", secrets={"org_code": "10000262"})

    world.run(hours=1)

    assert (world.state("payout-7731"), world.cases()) == ("TIMEOUT", [("payout-7731", "focused")])


def test_the_stripe_report_is_resent_and_paid_once(follow):
    stripe = StripeDouble()
    world = follow("stripe", stripe, api_key=API_KEY)

    world.run(minutes=10)

    assert world.state("p_8841:1") == "SUCCESS"
    assert stripe.paid_minor(example_transaction("p_8841:1")) == 4990


ORDER = {"order": {"state": "paid", "merchant_ref": "order-1042", "total": "49.90", "currency": "EUR"}}
PAYMENT = {"state": "paid", "reference": "REFERENCE", "cents": 4990, "currency": "EUR"}


@pytest.mark.parametrize(("page", "said"), [("http.md", ORDER), ("custom.md", PAYMENT)])
def test_the_first_configuration_can_be_tried_as_shown(tmp_path, monkeypatch, page, said):
    (tmp_path / "bank_adapter.py").write_text(snippets("custom.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    command = re.search(r"payments-worker (providers try [^`\n]*)", (DOCS / "providers" / page).read_text())[
        1
    ]
    config = tmp_path / "config.toml"

    with served(lambda _: reply(said)) as url:
        config.write_text(re.sub(r"https://[\w.]+\.example", url, snippets(page, "toml")[0]))
        result = CliRunner().invoke(main, shlex.split(command), env={"PAYMENTS_WORKER_CONFIG": str(config)})

    assert result.exit_code == 0, result.output
    assert "Read as SUCCESS\n  amount: 49.90 EUR" in result.output


@pytest.mark.parametrize("name", ["stripe", "toss", "portone", "adyen"])
def test_the_defaults_shown_are_the_defaults(name):
    table = (DOCS / f"providers/{name}.md").read_text().split("## Settings")[1].split("##")[0]
    shown = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", table, re.M)
    written = tomllib.loads("\n".join(f"{key} = {value}" for key, value in shown))
    required = {"api_key": "k"} | (
        {"merchant_account": "m", "callback_secret": "ab"} if name == "adyen" else {}
    )

    assert len(written) >= 3
    assert configured(name, **required, **written).settings.model_dump() == (
        configured(name, **required).settings.model_dump()
    )
