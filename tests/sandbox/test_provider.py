"""The sandbox's core, on simulated time."""

import json
import time
from collections import Counter
from datetime import date
from urllib.parse import quote

import pytest
from standardwebhooks import Webhook

from payments_worker.sandbox import (
    Faults,
    Provider,
    SandboxError,
    Script,
    Seed,
    Settings,
    request_digest,
    settlement_csv,
)

SECRET = "whsec_c2FuZGJveC10ZXN0LXNlY3JldC0wMTIzNDU2Nzg5"
CALLING_BACK = {"callback_url": "http://127.0.0.1/never-called", "callback_secret": SECRET}


def provider_with(script=None, **settings):
    provider = Provider(Settings(**settings))
    provider.script("t", Script(**script or {}))
    return provider


def send(provider, now=0, id="t", key=None, **fields):
    body = {"transaction_id": id, "amount_minor": 4990, "currency": "EUR", **fields}
    headers = {"Idempotency-Key": key or id}
    return provider.handle("POST", "/transactions", headers, json.dumps(body).encode(), now)


def inquire(provider, now=0, id="t"):
    return provider.handle("GET", f"/transactions/{quote(id, safe='')}", {}, b"", now)


def reverse(provider, now=0):
    return provider.handle("POST", "/transactions/t/reversal", {}, b"", now)


def said(response):
    return response.status, json.loads(response.body).get("status")


def moved(provider):
    return [movement.kind for movement in provider.ledger.movements("t")]


def test_a_charge_is_found_by_its_encoded_id():
    provider = Provider()
    sent = json.loads(send(provider, id="a/../b %?é").body)
    assert json.loads(inquire(provider, id="a/../b %?é").body) == sent
    assert sent.pop("provider_reference").startswith("sbx_")
    assert sent == {
        "transaction_id": "a/../b %?é",
        "status": "SUCCESS",
        "amount_minor": 4990,
        "currency": "EUR",
        "code": "00",
        "kind": "charge",
        "captured": True,
        "returned_minor": 0,
    }
    assert said(inquire(provider, id="a")) == (404, "NOT_FOUND")


@pytest.mark.parametrize(
    ("lifetime", "key", "standing"), [(100, "t", 1), (50, "t", 2), (0, "t", 2), (100, "new", 2)]
)
def test_only_a_live_key_prevents_a_double_charge(lifetime, key, standing):
    provider = provider_with(key_lifetime_seconds=lifetime)
    send(provider)
    assert said(send(provider, now=60, key=key)) == (200, "SUCCESS")
    assert provider.ledger.standing("t") == len(moved(provider)) == standing


def test_a_key_is_in_use_until_its_slow_reply_and_fits_one_request():
    provider = provider_with({"sends": ("slow",), "slow_seconds": 10})
    assert send(provider).delay_seconds == 10
    assert [send(provider, 9).status, send(provider, 10).status] == [409, 200]
    assert send(provider, 11, amount_minor=1).status == 422
    assert moved(provider) == ["charge"]


@pytest.mark.parametrize(
    ("fault", "heard", "standing"),
    [
        ("reply_lost", "dropped", 1),
        ("reset", "dropped", 1),
        ("never_received", "dropped", 0),
        ("error", 503, 0),
        ("error_after", 500, 1),
        ("garbage", 200, 1),
        ("html", 404, 0),
        ("rate_limited", 429, 0),
    ],
)
def test_a_fault_hides_the_outcome_and_the_resend_pays_once(fault, heard, standing):
    provider = provider_with({"sends": (fault,)})
    response = send(provider)
    assert ("dropped" if response.dropped else response.status) == heard
    assert b"SUCCESS" not in response.body
    assert provider.ledger.standing("t") == standing
    assert said(send(provider, 1)) == (200, "SUCCESS")
    assert moved(provider) == ["charge"]


def test_a_late_request_lands_after_a_reversal_found_nothing():
    provider = provider_with({"sends": ("lands_late",), "late_seconds": 30})
    assert send(provider).dropped
    assert said(inquire(provider, 29)) == said(reverse(provider, 29)) == (404, "NOT_FOUND")
    assert provider.next_due() == 30
    provider.advance(500)
    assert [movement.at for movement in provider.ledger.movements()] == [30]


@pytest.mark.parametrize(("lifetime", "standing"), [(100, 1), (5, 2)])
def test_a_late_request_meets_the_key_of_the_resend_that_overtook_it(lifetime, standing):
    provider = provider_with({"sends": ("lands_late",), "late_seconds": 30}, key_lifetime_seconds=lifetime)
    send(provider)
    send(provider, 10)
    provider.advance(30)
    assert provider.ledger.standing("t") == standing


def test_processing_moves_money_only_when_it_ends():
    provider = provider_with({"processing_seconds": 20})
    assert said(send(provider)) == said(send(provider, 19)) == (200, "PROCESSING")
    assert moved(provider) == []
    assert said(inquire(provider, 20)) == (200, "SUCCESS")
    assert moved(provider) == ["charge"]


def test_a_decline_carries_its_codes_and_has_nothing_to_reverse():
    provider = provider_with({"decline": "51", "advice_code": "25"})
    body = json.loads(send(provider).body)
    assert (body["status"], body["code"], body["advice_code"]) == ("FAILED", "51", "25")
    assert said(reverse(provider)) == (200, "FAILED")
    assert moved(provider) == []


def test_look_up_sees_a_charge_only_between_lag_and_horizon():
    provider = provider_with({"lookup_lag_seconds": 10}, lookup_horizon_seconds=100)
    send(provider)
    assert [inquire(provider, now).status for now in (9, 10, 100, 101)] == [404, 200, 200, 404]
    assert provider.ledger.status("t") == "SUCCESS"


def test_without_an_inquiry_endpoint_the_404_is_bare():
    provider = provider_with(inquiry=False)
    send(provider)
    assert said(inquire(provider)) == (404, None)


def test_scripted_inquiries_run_in_order_and_then_tell_the_truth():
    provider = provider_with({"inquiries": ("not_found", "processing", "failed", "other_id")})
    send(provider)
    bodies = [json.loads(inquire(provider).body) for _ in range(5)]
    assert [body["status"] for body in bodies] == ["NOT_FOUND", "PROCESSING", "FAILED", "SUCCESS", "SUCCESS"]
    assert [body["transaction_id"] == "t" for body in bodies[3:]] == [False, True]
    provider.script("t", Script(inquiries=("ok", "error"), repeat_last=True))
    assert [inquire(provider).status for _ in range(4)] == [200, 503, 503, 503]


def test_a_wrong_amount_is_what_really_moved():
    provider = provider_with({"wrong_amount_minor": 499, "wrong_currency": "USD"})
    body, (movement,) = json.loads(send(provider).body), provider.ledger.movements()
    assert (
        (body["amount_minor"], body["currency"]) == (movement.amount_minor, movement.currency) == (499, "USD")
    )


def test_a_reversal_is_refused_then_lost_then_confirmed_and_acts_once():
    provider = provider_with({"reversals": ("refused", "reply_lost")}, reversal_deadline_seconds=10)
    send(provider)
    assert said(reverse(provider)) == (422, "NOT_REVERSIBLE")
    assert provider.ledger.standing("t") == 1
    assert reverse(provider).dropped
    assert said(reverse(provider, 99)) == said(inquire(provider, 99)) == (200, "REVERSED")
    assert moved(provider) == ["charge", "reversal"]


@pytest.mark.parametrize(("kind", "now"), [("transfer", 0), ("refund", 0), ("charge", 11)])
def test_transfers_refunds_and_old_charges_cannot_be_reversed(kind, now):
    provider = provider_with(reversal_deadline_seconds=10)
    send(provider, kind=kind)
    assert said(reverse(provider, now)) == (422, "NOT_REVERSIBLE")
    assert moved(provider) == [kind]


def test_a_charge_reversed_while_processing_never_moves_money():
    provider = provider_with({"processing_seconds": 20})
    send(provider)
    assert said(reverse(provider, 1)) == said(inquire(provider, 30)) == (200, "REVERSED")
    assert moved(provider) == []


@pytest.mark.parametrize(("outage", "status"), [("error", 503), ("hang", 0), ("rate_limit", 429)])
def test_an_outage_turns_calls_away_and_spends_no_script(outage, status):
    provider = provider_with({"sends": ("error_after",)}, outage=outage, retry_after_seconds=7)
    response = send(provider)
    assert (response.status, response.dropped) == (status, outage == "hang")
    assert response.headers.get("Retry-After") == ("7" if status == 429 else None)
    assert moved(provider) == []
    provider.heal()
    assert send(provider).status == 500


def test_calls_are_recorded_without_the_request():
    provider = provider_with(latency_seconds=0.05)
    assert send(provider, 1, key="k", request={"b": "4111", "a": 1}).delay_seconds == 0.05
    inquire(provider, 2)
    reverse(provider, 3)
    calls = provider.ledger.calls("t")
    assert [(call.kind, call.at, call.key) for call in calls] == [
        ("send", 1, "k"),
        ("inquiry", 2, None),
        ("reversal", 3, None),
    ]
    assert calls[0].request_digest == request_digest({"a": 1, "b": "4111"}) != request_digest({"a": 1})


@pytest.mark.parametrize("bad", [{"amount_minor": 49.9}, {"currency": "EURO"}, {"kind": "gift"}])
def test_a_bad_send_is_refused_by_field(bad):
    provider = Provider()
    response = send(provider, **bad)
    assert response.status == 400
    assert next(iter(bad)) in response.body.decode()
    assert provider.ledger.statuses() == {}


def test_random_faults_follow_their_rates_and_the_seed_in_any_order():
    def run(seed, ids):
        provider = Provider(Settings(seed=seed), Faults(reply_lost=0.3, never_received=0.2, decline=0.25))
        for id in ids:
            send(provider, id=id)
        return {id: (provider.ledger.calls(id)[0].fault, provider.ledger.status(id)) for id in ids}

    ids = [f"t{number}" for number in range(2000)]
    results = run(7, ids)
    assert results == run(7, ids[::-1]) != run(8, ids)
    shares = {result: count / len(ids) for result, count in Counter(results.values()).items()}
    expected = {
        ("ok", "SUCCESS"): 0.375,
        ("ok", "FAILED"): 0.125,
        ("reply_lost", "SUCCESS"): 0.225,
        ("reply_lost", "FAILED"): 0.075,
        ("never_received", "NOT_FOUND"): 0.2,
    }
    assert shares == pytest.approx(expected, abs=0.03)


def test_random_durations_fall_between_half_and_all_of_their_setting():
    faults = Faults(
        processing=1, processing_seconds=100, lagging_lookup=1, lookup_lag_seconds=20, wrong_amount=1
    )
    provider = Provider(faults=faults)
    send(provider)
    assert [said(inquire(provider, now))[1] for now in (9, 20, 49, 100)] == [
        "NOT_FOUND",
        "PROCESSING",
        "PROCESSING",
        "SUCCESS",
    ]
    assert provider.ledger.movements()[0].amount_minor == 4991


def test_a_script_exempts_its_transaction_from_random_faults():
    provider = provider_with()
    provider.set_faults({"error": 1, "decline": 1})
    assert [said(send(provider)), said(send(provider, id="other"))] == [(200, "SUCCESS"), (503, None)]


@pytest.mark.parametrize(
    ("fault", "counts"), [("on_time", [1, 0]), ("late", [0, 1]), ("doubled", [2, 0]), ("missing", [0, 0])]
)
def test_callbacks_come_on_time_late_doubled_or_never(fault, counts):
    provider = provider_with({"callback": fault, "callback_late_seconds": 40}, **CALLING_BACK)
    send(provider)
    assert [len(provider.advance(now)) for now in (39, 40)] == counts


def test_a_late_callback_is_signed_when_sent_and_may_be_stale():
    now = time.time()
    provider = provider_with({"callback": "late", "callback_late_seconds": 3600}, **CALLING_BACK)
    send(provider, now - 3600)
    reverse(provider, now - 10)
    (callback,) = provider.advance(now + 1)
    assert Webhook(SECRET).verify(callback.body, callback.headers)["status"] == "SUCCESS"


def test_a_callback_is_retried_under_one_id_until_the_retries_run_out():
    provider = provider_with(callback_retry_seconds=(1, 5), **CALLING_BACK)
    send(provider)
    ids = set()
    while (now := provider.next_due()) is not None:
        (callback,) = provider.advance(now)
        ids.add(callback.headers["webhook-id"])
        provider.callback_answered(callback, 503, now)
    assert [delivery.at for delivery in provider.ledger.deliveries("t")] == [0, 1, 6]
    assert len(ids) == 1


def test_seeds_hold_their_key_and_status_and_record_no_call():
    provider = Provider()
    seeds = [Seed(status, 1, "EUR", status=status) for status in ("FAILED", "PROCESSING", "REVERSED")]
    provider.seed([*seeds, Seed("t", 4990, "EUR"), Seed("late", 1, "EUR", at=50)], now=0)
    assert provider.ledger.statuses() == {seed.status: seed.status for seed in seeds} | {"t": "SUCCESS"}
    assert provider.ledger.calls() == []
    send(provider, 1)
    provider.finish("PROCESSING", 50)
    assert [provider.ledger.standing(id) for id in ("t", "late", "PROCESSING")] == [1, 1, 1]
    with pytest.raises(SandboxError, match="SUCCESS, not PROCESSING"):
        provider.finish("t", 51)


def test_settlement_lists_every_movement_in_major_units():
    provider = provider_with(key_lifetime_seconds=0)
    send(provider, 0)
    send(provider, 1)
    provider.seed(
        [Seed("=1+1", 5, "BHD"), Seed("-x_9", 900, "KRW"), Seed("no", 1, "EUR", status="FAILED")], 2
    )
    reverse(provider, 86_400)
    assert settlement_csv(provider.ledger).splitlines() == [
        "transaction_id,amount,currency,status,date",
        *["t,49.90,EUR,SUCCESS,1970-01-01"] * 2,
        "'=1+1,0.005,BHD,SUCCESS,1970-01-01",
        "-x_9,900,KRW,SUCCESS,1970-01-01",
        *["t,49.90,EUR,REVERSED,1970-01-02"] * 2,
    ]
    assert len(settlement_csv(provider.ledger, date(1970, 1, 2)).splitlines()) == 3


def test_a_mistyped_fault_is_refused():
    with pytest.raises(SandboxError, match="reply_lots"):
        provider_with({"sends": ("reply_lots",)})
