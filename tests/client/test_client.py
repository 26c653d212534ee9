import base64
import hmac
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone

import pytest

import payments_worker as pw


def test_importing_the_client_loads_only_requests_and_the_standard_library():
    script = """
import sys, requests
before = set(sys.modules)
import payments_worker
print(*(name for name in set(sys.modules) - before if name.split(".")[0] not in sys.stdlib_module_names))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name for name in loaded if not name.startswith("payments_worker.client")} == {"payments_worker"}


def test_times_are_sent_in_utc_and_need_a_zone(client, api):
    moment = datetime(2027, 1, 2, 9, tzinfo=timezone(timedelta(hours=9)))
    client.report_timeout(transaction_id="t", sent_at=moment, order_id=None)
    with pytest.raises(ValueError, match="no zone"):
        client.report_timeout(transaction_id="t", sent_at=moment.replace(tzinfo=None))
    assert [seen.body for seen in api.seen] == [
        {"transaction_id": "t", "sent_at": "2027-01-02T00:00:00+00:00"}
    ]


@pytest.mark.parametrize(("room", "sizes"), [(1000, [1000, 1000, 1]), (500, [1000, 500, 500] * 2 + [1])])
def test_many_reports_go_in_batches_that_fit(client, api, room, sizes):
    def accept(request):
        results = [report | {"status": 202} for report in request.body]
        return (200, {"results": results}) if len(results) <= room else (413, {"detail": "too large"})

    api.script[:] = [accept]
    results = client.report_timeouts({"transaction_id": str(n)} for n in range(2001))
    assert [result["transaction_id"] for result in results] == list(map(str, range(2001)))
    assert [len(seen.body) for seen in api.seen] == sizes


def test_an_id_cannot_change_the_path(client, api):
    client.transaction("../a b?c#d%2F")
    client.cancel("주문/1")
    with pytest.raises(ValueError, match="cannot be used"):
        client.payment("..")
    assert [seen.path for seen in api.seen] == [
        "/v1/transactions/..%2Fa%20b%3Fc%23d%252F",
        "/v1/payments/%EC%A3%BC%EB%AC%B8%2F1/cancel",
    ]


def test_netrc_does_not_replace_the_token(client, api, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    client.evidence(transaction_id="t", status="SUCCESS")
    assert api.seen[0].headers["Authorization"] == "Bearer gateway-token"


def test_redirects_are_not_followed(client, api, serve):
    elsewhere = serve((200, {}))
    api.script[:] = [(307, b"", {"Location": elsewhere.url})]
    with pytest.raises(pw.Unavailable, match="307"):
        client.payment("p")
    assert elsewhere.seen == []


@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, pw.NotAuthorized), (404, pw.NotFound), (422, pw.InvalidRequest), (503, pw.Unavailable)],
)
def test_problems_become_exceptions(client, api, status, kind):
    api.script[:] = [(status, {"title": "No", "detail": "the reason"})]
    with pytest.raises(kind, match=f"{status}: the reason"):
        client.payment("p")


def test_a_proxys_404_does_not_mean_no_such_payment(client, api):
    api.script[:] = [(404, b"<html>")]
    with pytest.raises(pw.Unavailable):
        client.payment("p")


def test_a_refused_attempt_carries_the_payments_state(client, api):
    api.script[:] = [(409, {"detail": "already paid", "state": "SUCCESS"})]
    with pytest.raises(pw.Conflict) as caught:
        client.open_attempt("p", amount_minor=1, currency="EUR", idempotency_key="click-1")
    assert caught.value.state == "SUCCESS"
    assert api.seen[0].headers["Idempotency-Key"] == "click-1"


def test_an_attempt_is_retried_under_the_same_key(client, api):
    api.script[:] = ["hang_up", (201, {"transaction_id": "p:1"})]
    assert client.open_attempt("p", amount_minor=1, currency="EUR") == {"transaction_id": "p:1"}
    first, second = (seen.headers["Idempotency-Key"] for seen in api.seen)
    assert first
    assert first == second


def test_call_counts_are_never_sent_twice(client, api):
    api.script[:] = ["hang_up"]
    with pytest.raises(pw.Unavailable):
        client.post_call_counts("van_a", 7)
    assert [(seen.path, seen.body) for seen in api.seen] == [
        ("/v1/call-counts", {"provider": "van_a", "calls": 7})
    ]


def test_the_feeds_cursor_never_passes_an_unhandled_event(client, api):
    pages = [([1, 2], "2"), ([3], "3"), ([], "3")]
    api.script[:] = [(200, {"events": events, "next": cursor}) for events, cursor in pages]
    feed = client.events(limit=2)
    assert [(event, feed.cursor) for event in feed] == [(1, None), (2, None), (3, "2")]
    assert feed.cursor == "3"
    assert [seen.path.partition("?")[2] for seen in api.seen] == [
        "limit=2",
        "after=2&limit=2",
        "after=3&limit=2",
    ]


def test_routing_is_served_stale_until_the_api_returns(serve):
    old, new = ({"providers": {"van_a": {"share": share}}} for share in (1, 0.5))
    client = pw.Client(serve((200, old), (503, {}), (200, new)).url, "t", routing_ttl=0)
    assert [client.routing() for _ in range(3)] == [old, old, new]


def test_routing_is_cached_and_so_is_its_absence(client, api, serve):
    api.script[:] = [(200, {"providers": {}})]
    client.routing().clear()
    assert client.routing()
    down = serve((503, {}))
    unlucky = pw.Client(down.url, "t")
    for _ in range(2):
        with pytest.raises(pw.Unavailable):
            unlucky.routing()
    assert len(api.seen) == len(down.seen) == 1


def secret(key):
    return "whsec_" + base64.b64encode(key).decode()


def signed(key, body, age=0):
    stamp = str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"e1.{stamp}.".encode() + body, "sha256")).decode()
    return {"Webhook-Id": "e1", "Webhook-Timestamp": stamp, "Webhook-Signature": f"v1,{signature}"}


@pytest.mark.parametrize("secrets", [secret(b"old"), [secret(b"new"), secret(b"old")]])
def test_an_event_signed_with_any_secret_is_returned(secrets):
    assert pw.verify_event(b'{"id":"e1"}', signed(b"old", b'{"id":"e1"}'), secrets) == {"id": "e1"}


@pytest.mark.parametrize(
    ("key", "body", "age"), [(b"other", b"{}", 0), (b"k", b"{ }", 0), (b"k", b"{}", 600)]
)
def test_a_forged_altered_or_replayed_event_is_refused(key, body, age):
    with pytest.raises(pw.InvalidEvent):
        pw.verify_event(b"{}", signed(key, body, age), secret(b"k"))


@pytest.mark.parametrize("empty", ["", "whsec_", [], None])
def test_an_empty_secret_verifies_nothing(empty):
    with pytest.raises(ValueError, match="secret must be"):
        pw.verify_event(b"{}", signed(b"", b"{}"), empty)


def test_merchant_delays_are_fixed_and_cover_the_range():
    # The first eight bytes of SHA-256("abc"), from its standard.
    assert pw.merchant_delay_seconds("abc") == 0xBA7816BF8F01CFEA % 301
    assert {pw.merchant_delay_seconds(f"m{n}") for n in range(5000)} == set(range(301))
