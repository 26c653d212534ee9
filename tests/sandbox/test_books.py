"""The sandbox's books in amounts: operations, incidents, executions, accounts and the list."""

import json
from urllib.parse import urlencode

import pytest
import requests

from payments_worker.sandbox import Amounts, Provider, SandboxError, Seed, settlement_csv

from .test_provider import CALLING_BACK, SECRET, inquire, provider_with, reverse, said, send


def shown(provider, id="t", now=0):
    """The inquiry's body, without what never changes."""
    body = json.loads(inquire(provider, now, id).body)
    fixed = ("transaction_id", "amount_minor", "currency", "provider_reference", "code", "kind")
    return {key: value for key, value in body.items() if key not in fixed}


def operate(provider, id, kind, amount=4990, of="t", now=0):
    reply = send(provider, now, id, kind=kind, amount_minor=amount, original_transaction_id=of)
    return json.loads(reply.body)["code"]


def rows(provider):
    return [line.rpartition(",")[0] for line in settlement_csv(provider.ledger).splitlines()[1:]]


def listed(provider, start="1970-01-01T00:00:00Z", end="1970-01-01T01:00:00+00:00", **query):
    path = f"/transactions?{urlencode({'from': start, 'to': end, **query})}"
    return provider.handle("GET", path, {}, b"", 9000)


@pytest.mark.parametrize("hold", [{"captured": False}, {"request": {"captured": False}}])
def test_a_hold_is_captured_in_part_once_and_the_rest_is_not_returned(hold):
    provider = Provider()
    send(provider, **hold)
    assert shown(provider) == {"status": "SUCCESS", "captured": False, "returned_minor": 0}
    assert provider.ledger.amounts("t") == Amounts(4990, 4990, 0)
    assert operate(provider, "early", "refund") == "12"
    assert [operate(provider, f"c{n}", "capture", n) for n in (4991, 3000, 100)] == ["13", "00", "12"]
    assert shown(provider) == {"status": "SUCCESS", "captured": True, "paid_minor": 3000, "returned_minor": 0}
    assert provider.ledger.amounts("t") == Amounts(3000, 0, 0)
    assert rows(provider) == ["c3000,30.00,EUR,SUCCESS"]


@pytest.mark.parametrize("end", ["void", "expire", "lifetime", "reversal"])
def test_a_hold_that_is_let_go_settles_nothing_and_cannot_be_captured(end):
    provider = provider_with(hold_lifetime_seconds=100)
    send(provider, captured=False)
    {
        "void": lambda: operate(provider, "v", "void"),
        "expire": lambda: provider.befall("t", "expire", 0),
        "lifetime": lambda: provider.advance(100),
        "reversal": lambda: reverse(provider),
    }[end]()
    assert shown(provider) == {"status": "REVERSED", "captured": False, "returned_minor": 4990}
    assert operate(provider, "c", "capture") == "12"
    assert rows(provider) == []


def test_refunds_add_up_to_the_charge_and_one_may_fail_later():
    provider = provider_with(**CALLING_BACK)
    send(provider)
    provider.befall("t", "refund", 0, amount_minor=990)
    assert [operate(provider, f"r{n}", "refund", n) for n in (1000, 3001, 3000)] == ["00", "13", "00"]
    assert shown(provider) == {"status": "REVERSED", "captured": True, "returned_minor": 4990}
    provider.befall("r1000", "fail_refund", 0)
    provider.befall("t", "fail_refund", 0)
    assert shown(provider, "r1000")["status"] == "FAILED"
    assert shown(provider) == {"status": "SUCCESS", "captured": True, "returned_minor": 3000}
    told = {each.id: json.loads(each.body) for each in provider.advance(0) if each.transaction_id == "t"}
    assert [body["returned_minor"] for body in told.values()] == [0, 990, 1990, 4990, 3990, 3000]
    assert sorted(rows(provider)) == [
        "r1000,10.00,EUR,REFUND",
        "r1000,10.00,EUR,REFUNDED_REVERSED",
        "r3000,30.00,EUR,REFUND",
        "t,49.90,EUR,SUCCESS",
        "t,9.90,EUR,REFUND",
        "t,9.90,EUR,REFUNDED_REVERSED",
    ]


def test_only_a_refund_may_name_no_charge_or_an_unknown_one():
    provider = Provider()
    assert [operate(provider, kind, kind) for kind in ("capture", "void", "refund")] == ["25", "25", "00"]
    assert [send(provider, id=f"bare-{kind}", kind=kind).status for kind in ("void", "refund")] == [400, 200]


def test_a_return_takes_back_what_a_refund_left():
    provider = Provider()
    send(provider)
    operate(provider, "r", "refund", 990)
    provider.befall("t", "bank_return", 0)
    assert shown(provider) == {"status": "RETURNED", "captured": True, "returned_minor": 4990}
    assert said(reverse(provider)) == (200, "RETURNED")
    assert "t,40.00,EUR,RETURNED" in rows(provider)


@pytest.mark.parametrize(("end", "status", "returned"), [("win", "SUCCESS", 0), ("lose", "RETURNED", 4990)])
def test_a_dispute_freezes_a_charge_until_it_ends(end, status, returned):
    provider = Provider()
    send(provider)
    provider.befall("t", "open_dispute", 0)
    assert shown(provider)["disputed"] is True
    assert (said(reverse(provider))[1], operate(provider, "r", "refund")) == ("NOT_REVERSIBLE", "12")
    provider.befall("t", f"{end}_dispute", 0)
    assert shown(provider) == {
        "status": status,
        "captured": True,
        "returned_minor": returned,
        "disputed": False,
    }


@pytest.mark.parametrize(
    ("incident", "target", "named"),
    [
        ("refund", {"amount_minor": 4991}, "more than the 4990"),
        ("refund", {"provider_reference": "other"}, "no such execution"),
        ("expire", {}, "needs a hold"),
        ("win_dispute", {}, "needs an open dispute"),
        ("fail_refund", {}, "needs a refund by hand"),
        ("flood", {}, "not an incident"),
    ],
)
def test_an_impossible_incident_is_refused(incident, target, named):
    provider = Provider()
    send(provider)
    with pytest.raises(SandboxError, match=named):
        provider.befall("t", incident, 0, **target)
    assert provider.ledger.amounts("t") == Amounts(4990, 0, 0)


def test_one_of_two_approvals_is_reversed_by_its_reference():
    provider = provider_with({"approved_twice": True}, **CALLING_BACK)
    send(provider)
    first, second = (json.loads(each.body)["provider_reference"] for each in provider.advance(0))
    body = json.dumps({"provider_reference": first}).encode()
    assert said(provider.handle("POST", "/transactions/t/reversal", {}, body, 0)) == (200, "REVERSED")
    assert json.loads(inquire(provider).body)["provider_reference"] == second
    assert provider.ledger.amounts("t") == Amounts(9980, 0, 4990)


def test_an_approval_speaks_for_a_refusal_before_it():
    provider = provider_with({"refused_first": "91"}, **CALLING_BACK)
    assert said(send(provider)) == said(inquire(provider)) == (200, "SUCCESS")
    assert [each.status for each in provider.advance(0)] == ["FAILED", "SUCCESS"]


def test_a_blind_look_up_finds_nothing_while_money_moves():
    provider = provider_with(lookup_blind=True)
    assert said(send(provider)) == (200, "SUCCESS")
    assert said(inquire(provider)) == (404, "NOT_FOUND")
    assert json.loads(listed(provider).body) == {"transactions": [], "next": None}
    provider.heal()
    assert said(inquire(provider)) == (200, "SUCCESS")


def test_the_list_pages_by_arrival_even_as_earlier_ones_are_entered():
    provider = Provider()
    provider.seed([Seed(f"t{n}", 1, "EUR", at=10 + n // 2) for n in range(150)], 9000)
    provider.seed([Seed("too-late", 1, "EUR", at=3600)], 9000)
    first = json.loads(listed(provider, limit=500).body)
    provider.seed([Seed("earlier", 1, "EUR", at=1)], 9000)
    second = json.loads(listed(provider, cursor=first["next"]).body)
    assert (len(first["transactions"]), second["next"]) == (100, None)
    ids = [each["transaction_id"] for each in first["transactions"] + second["transactions"]]
    assert ids == [f"t{n}" for n in range(150)]
    assert b"from" in listed(provider, start="yesterday").body


def test_an_account_has_its_own_books_and_callbacks_and_shares_an_outage():
    provider = provider_with(api_key="live")
    shop = provider.open_account("shop", api_key="k", callback_url="http://shop/", callback_secret=SECRET)
    shop.seed([Seed("t", 1, "EUR")], 0)

    def asked(key):
        return provider.handle("GET", "/transactions/t", {"Authorization": f"Bearer {key}"}, b"", 0).status

    assert [asked(key) for key in ("k", "live", "other")] == [200, 404, 401]
    (callback,) = provider.advance(0)
    provider.callback_answered(callback, 204, 0)
    assert (callback.url, len(shop.ledger.deliveries())) == ("http://shop/", 1)
    provider.configure({"outage": "error", "api_key": "new"})
    assert asked("k") == 503


def test_accounts_and_incidents_are_steered_over_http(sandbox):
    shop = f"{sandbox.url}/_sandbox/accounts/shop"
    assert requests.get(f"{shop}/ledger").status_code == 422
    requests.put(shop, json={"api_key": "k"})
    sandbox.account("shop").seed("t", 4990, "EUR")
    requests.post(f"{shop}/transactions/t/refund", json={"amount_minor": 100})
    sandbox.account("shop").befall("t", "bank_return", amount_minor=1)
    assert requests.get(f"{shop}/transactions/t").json()["returned_minor"] == 101
    assert sandbox.amounts("t") == Amounts()
