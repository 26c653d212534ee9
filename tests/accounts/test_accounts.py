"""Two merchants at van_a, each with a key and a ledger of its own at the provider."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from payments_worker.domain.monitoring.breaker import BreakerState
from payments_worker.sandbox import Seed
from payments_worker.services.monitoring import routing, watch
from payments_worker.services.operating import accounts
from payments_worker.transport.webhooks import signed_headers
from tests.support import config

OPERATOR = config.bearer(config.OPERATOR)
SECRETS = {"a": "whsec_" + "YWFh" * 8, "b": "whsec_" + "YmJi" * 8}
VAN_A = {"per_merchant": True, "api_key": "the platform's", "idempotency_window": "24h"}


def put(world, merchant, **keys):
    keys = keys or {"api_key": f"key-{merchant}", "callback_secret": SECRETS[merchant]}
    return world.api.put(f"/v1/providers/van_a/accounts/{merchant}", json=keys, headers=OPERATOR)


def paid(world, merchant, name, **fields):
    seed = Seed(transaction_id=name, amount_minor=4990, currency="EUR")
    world.van_a.account(merchant).seed([seed], world.seconds)
    world.report(name, merchant_id=merchant, **fields)


def calls(world):
    banks = {"platform": world.van_a, "a": world.van_a.account("a"), "b": world.van_a.account("b")}
    return {name: {call.transaction_id for call in bank.ledger.calls()} for name, bank in banks.items()}


def call_back(world, path, name, secret):
    body = json.dumps({"transaction_id": name, "status": "SUCCESS", "amount_minor": 4990, "currency": "EUR"})
    headers = signed_headers([secret], "msg_1", datetime.now(UTC), body.encode())
    return world.api.post(f"/v1/callbacks/{path}", content=body, headers=headers).status_code


@pytest.fixture
def open_world(make_world):
    def open_world(van_a=None, van_b=None, **settings):
        world = make_world(providers={"van_a": VAN_A | (van_a or {}), "van_b": van_b or {}}, **settings)
        world.van_a.configure({"api_key": "the platform's"})
        for merchant in "ab":
            world.van_a.open_account(merchant, api_key=f"key-{merchant}")
        return world

    return open_world


@pytest.fixture
def world(open_world):
    world = open_world()
    assert put(world, "a").status_code == 200
    return world


def test_a_merchant_with_no_account_waits_with_a_case_until_it_has_one(world):
    paid(world, "a", "of-a")
    paid(world, "b", "of-b")
    world.report("of-nobody")

    world.run(minutes=5)
    assert calls(world) == {"platform": set(), "a": {"of-a"}, "b": set()}
    assert (world.state("of-a"), world.state("of-b")) == ("SUCCESS", "TIMEOUT")
    assert world.cases() == [("of-b", "no_account"), ("of-nobody", "no_account")]

    put(world, "b")
    world.run(seconds=2)
    assert calls(world) == {"platform": set(), "a": {"of-a"}, "b": {"of-b"}}
    assert (world.state("of-b"), world.cases()) == ("SUCCESS", [("of-nobody", "no_account")])


def test_money_moves_only_under_the_merchants_own_key_and_not_once_it_is_removed(world):
    put(world, "b")
    for merchant in "ab":
        paid(world, merchant, f"of-{merchant}")
    world.run(minutes=1)
    for merchant in "ab":
        world.api.post(f"/v1/payments/of-{merchant}/cancel", json={"reason": "the customer left"})
    assert world.api.delete("/v1/providers/van_a/accounts/b", headers=OPERATOR).status_code == 200

    world.run(minutes=2)
    assert (world.state("of-a"), world.state("of-b")) == ("REVERSED", "SUCCESS")
    assert world.cases() == [("of-b", "no_account")]

    put(world, "b")
    world.run(minutes=1)
    assert (world.state("of-b"), world.cases()) == ("REVERSED", [])
    assert calls(world) == {"platform": set(), "a": {"of-a"}, "b": {"of-b"}}


def test_a_refused_key_is_named_hurts_no_other_and_is_rotated_without_a_restart(world):
    put(world, "b", api_key="revoked")
    for number in range(40):
        paid(world, "b", f"of-b-{number}")
    world.run(seconds=15)
    watch.watch(world.core)

    route = routing.routes(world.core)["van_a"]
    assert (route.breaker, route.health) == (BreakerState.CLOSED, 1)
    assert [each.merchant_id for each in accounts.listed(world.core) if each.refused_at] == ["b"]
    assert '"b"' not in world.api.get("/metrics").text

    put(world, "b")
    world.run(minutes=2)
    assert world.state("of-b-0") == "SUCCESS"
    assert not any(each.refused_at for each in accounts.listed(world.core))


def test_another_process_sees_a_change_within_a_second(world, open_world):
    other = open_world()
    other.core.policies.current(other.clock.time)
    paid(other, "b", "of-b")

    put(world, "b")
    other.run(seconds=15)

    assert other.state("of-b") == "SUCCESS"


def test_one_merchants_working_look_up_does_not_vouch_for_anothers(world):
    put(world, "b")
    paid(world, "b", "earlier")
    world.run(minutes=1)
    paid(world, "a", "of-a")
    world.van_a.open_account("test", api_key="test-key")
    put(world, "b", api_key="test-key")
    paid(world, "b", "of-b")

    world.run(minutes=30)

    assert (world.state("of-a"), world.state("of-b")) == ("SUCCESS", "TIMEOUT")


def test_a_callback_counts_only_for_the_merchant_who_signed_it(world):
    put(world, "b")
    assert call_back(world, "van_a/a", "early", SECRETS["a"]) == 200
    for name in ("of-b", "early"):
        world.report(name, merchant_id="b")

    assert call_back(world, "van_a/a", "of-b", SECRETS["a"]) == 200
    assert call_back(world, "van_a/b", "of-b", SECRETS["a"]) == 401
    assert call_back(world, "van_a/c", "of-b", config.CALLBACK_SECRET) == 401
    assert call_back(world, "van_a", "of-b", config.CALLBACK_SECRET) == 404
    assert call_back(world, "van_b/b", "of-b", config.CALLBACK_SECRET) == 404
    assert (world.state("of-b"), world.state("early")) == ("TIMEOUT", "TIMEOUT")

    assert call_back(world, "van_a/b", "of-b", SECRETS["b"]) == 200
    assert world.state("of-b") == "SUCCESS"


def test_nothing_is_routed_or_compensated_to_where_the_merchant_has_no_account(open_world):
    world = open_world({"weight": 1000}, {"weight": 0.001, "compensate_with": ["van_a"]})
    put(world, "a")
    for merchant in "ab":
        world.seed(f"of-{merchant}", "van_b", status="FAILED", code="91")
        world.report(
            f"of-{merchant}", provider="van_b", merchant_id=merchant, alternate_requests={"van_a": {}}
        )

    world.run(minutes=1)

    assert [len(world.payment(f"of-{merchant}").transactions) for merchant in "ab"] == [2, 1]
    assert [world.attempt(f"p-{each}", merchant_id=each).json()["provider"] for each in "ab"] == [
        "van_a",
        "van_b",
    ]


def test_a_renewal_waits_for_its_account_and_is_not_spent(world):
    seed = Seed(transaction_id="t", amount_minor=4990, currency="EUR", status="FAILED", code="51")
    world.van_a.account("a").seed([seed], world.seconds)
    world.report("t", merchant_id="a", renewal=True, request={}, idempotency_key="t")
    world.run(hours=1)
    world.clock.time += timedelta(days=2)
    accounts.remove(world.core, "van_a", "a", "oncall")

    world.run(minutes=2)
    assert (len(world.payment("t").transactions), world.cases()) == (1, [("t", "no_account")])
    put(world, "a")
    world.run(minutes=2)

    assert ([each.state for each in world.payment("t").transactions], world.cases()) == (
        ["FAILED", "SUCCESS"],
        [],
    )


def test_only_an_operator_sets_an_account_and_only_its_credentials(world):
    path = "/v1/providers/van_a/accounts/b"
    refused = {
        "base_url: not a credential": {"api_key": "k", "base_url": "https://elsewhere.example"},
        "oauth.token_url: not a credential": {"oauth": {"token_url": "https://elsewhere.example"}},
        "needs credentials": {"api_key": []},
        "api_key: it holds a line break": {"api_key": "a plain secret\n"},
        "credentials": ["k"],
    }
    for said, keys in refused.items():
        reply = world.api.put(path, json=keys, headers=OPERATOR)
        assert (reply.status_code, said in reply.text, "plain secret" in reply.text) == (422, True, False)

    assert world.api.put(path, json={"api_key": "k"}).status_code == 403
    assert world.api.delete(path.replace("/b", "/a")).status_code == 403
    assert world.api.delete(path, headers=OPERATOR).status_code == 404
    assert (
        world.api.put(path.replace("van_a", "van_b"), json={"api_key": "k"}, headers=OPERATOR).status_code
        == 422
    )
    stored = world.core.database.run(
        "SELECT a::text FROM payments_worker.accounts a UNION ALL "
        "SELECT (actor, action, subject)::text FROM payments_worker.operator_actions"
    )
    assert ("key-a" in str(stored), stored[1:]) == (False, [('(oncall,"account set",van_a/a)',)])


def test_accounts_outlive_a_secret_key_only_if_resealed_and_only_in_their_own_row(world, open_world):
    def problems(*secret_key):
        return [each.problem for each in accounts.listed(open_world(secret_key=secret_key).core)]

    assert "needs the secret_key" in problems("a new key, for tests")[0]
    both = open_world(secret_key=["a new key, for tests", config.BASE["secret_key"]])
    assert accounts.reseal(both.core) == (1, 0)
    assert problems("a new key, for tests") == [None]

    world.core.database.run("UPDATE payments_worker.accounts SET merchant_id = 'b'")
    assert "does not open it" in problems("a new key, for tests")[0]
