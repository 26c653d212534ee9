"""Every method of the client, against the real API."""

import pytest
import redis

import payments_worker
from payments_worker.services.forms import ReportForm
from tests.support import config

MONEY = {"amount_minor": 4990, "currency": "EUR"}


@pytest.fixture
def client(served):
    with payments_worker.Client(served.url, config.GATEWAY, timeout=60, checkout_timeout=60) as client:
        yield client


@pytest.mark.parametrize("name", ["p_8841:1", "a/b c?d#e%2F", "결제/../1", "x/cancel", "/lead/"])
def test_a_report_is_found_again_whatever_its_id(served, client, name):
    fields = served.fields(name) | {"sent_at": served.clock.time}

    assert [client.report_timeout(**fields)["status"] for _ in range(2)] == [202, 200]
    assert client.transaction(name)["transaction_id"] == name
    assert client.payment(name)["state"] == "blocked"
    assert client.cancel(name)["payment_id"] == name


def test_each_refusal_raises_its_own_exception(served, client):
    client.report_timeout(**served.fields("t-1"))

    with pytest.raises(payments_worker.Conflict, match="another amount_minor"):
        client.report_timeout(**served.fields("t-1", amount_minor=1))
    with pytest.raises(payments_worker.InvalidRequest, match="currency"):
        client.report_timeout(**served.fields("t-2", currency="EURO"))
    for find in (client.transaction, client.payment):
        with pytest.raises(payments_worker.NotFound):
            find("t-2")
    for token in ("unknown", config.VIEWER):
        with pytest.raises(payments_worker.NotAuthorized):
            payments_worker.Client(served.url, token).report_timeout(**served.fields("t-3"))


def test_a_batch_past_the_limits_on_count_and_size_gets_a_result_for_each(served, client):
    reports = [served.fields(f"t-{n}", metadata={"note": "x" * 40_000 * (n < 500)}) for n in range(1001)]
    reports += [
        served.fields("t-0"),
        served.fields("t-1", amount_minor=1),
        served.fields("bad", provider="x"),
    ]

    statuses = [result["status"] for result in client.report_timeouts(reports)]

    assert statuses == [202] * 1001 + [200, 409, 422]


def test_attempts_are_opened_refused_and_settled_by_evidence(client):
    asked = {**MONEY, "method_fingerprint": "card-1", "idempotency_key": "click-1"}
    attempt = client.open_attempt("p/1", **asked)
    assert client.open_attempt("p/1", **asked) == attempt
    with pytest.raises(payments_worker.Conflict) as refused:
        client.open_attempt("p/1", **asked | {"idempotency_key": None})

    names = {name: attempt[name] for name in ("transaction_id", "provider")}
    told = client.evidence(**names, **MONEY, status="SUCCESS")

    assert (refused.value.state, told["payment_state"]) == ("attempting", "authorised")


def test_the_feed_is_followed_page_by_page_and_resumed(served, client):
    client.report_timeouts(served.fields(f"t-{n}") for n in range(3))
    feed = client.events(limit=2)
    assert len(list(feed)) == 3

    client.report_timeout(**served.fields("t-3"))

    assert [each["data"]["transaction_id"] for each in client.events(feed.cursor)] == ["t-3"]


def test_the_hook_reports_every_field_that_the_api_takes(served, client, sandbox, redis_url):
    given = {
        "payment_id": "p",
        "kind": "charge",
        "merchant_id": "m-1",
        "order_id": "o-1",
        "idempotency_key": "key-1",
        "segment": "pg_van",
        "lookup": {"day": "0102"},
        "provider_reference": "ref-1",
        "original_transaction_id": "t-0",
        "metadata": {"cart": 7},
        "method_fingerprint": "card-1",
        "renewal": True,
    }
    requests = {"request": {"card": "tok"}, "alternate_requests": {"van_b": {"card": "tok"}}}
    requests |= {"expected_by": served.clock.time, "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    essentials = {"transaction_id": "t-1", "provider": "van_a", **MONEY}
    sandbox.configure(outage="error")

    with (
        pytest.raises(payments_worker.OutcomeUnknown) as unknown,
        client.watch(**essentials, **given, **requests, redis=redis.Redis.from_url(redis_url)) as call,
    ):
        call.post(f"{sandbox.url}/transactions", json=essentials)

    assert unknown.value.reported
    assert unknown.value.report.keys() == ReportForm.model_fields.keys()
    assert given.items() <= client.transaction("t-1").items()


def test_routing_is_read_and_calls_are_counted(client):
    client.post_call_counts("van_a", 250)

    providers = client.routing()["providers"]

    assert providers.keys() == {"van_a", "van_b"}
    assert {"health", "share", "timeouts"} <= providers["van_a"].keys()
    with pytest.raises(payments_worker.InvalidRequest, match="van_x"):
        client.post_call_counts("van_x", 1)
