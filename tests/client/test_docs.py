import asyncio
from datetime import UTC, datetime

import pytest

import payments_worker
from payments_worker.testing import FakeAsyncClient, FakeClient
from payments_worker.transport.webhooks import signed_headers
from tests.support.pages import snippets


@pytest.fixture
def page(api, monkeypatch):
    monkeypatch.setenv("PAYMENTS_WORKER_URL", api.url)
    monkeypatch.setenv("PAYMENTS_WORKER_TOKEN", "gateway-token")
    monkeypatch.setenv("EVENTS_SECRET", "whsec_a2V5")
    names = {}
    exec("\n".join(snippets("client.md", "python")), names)
    return names


def test_the_hook_the_events_and_the_test_run(page, api, serve):
    provider = serve("reset", (200, {"status": "SUCCESS"}))

    assert [page["charge"](provider.url, {}) for _ in range(2)] == ["TIMEOUT", "SUCCESS"]
    assert page["client"].flush(30)
    assert [seen.path for seen in api.seen] == ["/v1/timeouts", "/v1/answers"]

    applied = []
    api.script[:] = [(200, {"events": events, "next": "1"}) for events in ([{"id": "e1"}], [])]
    assert page["receive"](b"{}", {}, applied.append) == 401
    assert page["catch_up"](None, applied.append) == "1"
    body = b'{"id": "e2"}'
    headers = signed_headers(["whsec_a2V5"], "e2", datetime.now(UTC), body)
    assert page["receive"](body, headers, applied.append) == 204
    assert applied == [{"id": "e1"}, {"id": "e2"}]
    assert 0 <= page["countdown"] <= 300
    page["test_a_timeout_that_had_succeeded"]()


def test_each_way_out_of_the_checkout_is_taken(page, serve):
    client = page["client"] = FakeClient()
    page["async_client"] = FakeAsyncClient()
    url = serve((402, {"status": "FAILED", "code": "51"}), "reset", (200, {"status": "SUCCESS"})).url

    told = [page["checkout"](url, name, "card") for name in "pppq"]
    client.server.down = True

    assert told == ["FAILED", "still checking", "blocked", "SUCCESS"]
    assert page["checkout"](url, "r", "card") == "try later"
    assert asyncio.run(page["async_checkout"](url, "p", "card")) == "SUCCESS"


def test_tosss_400_is_no_answer_and_its_decline_is_one(page, serve):
    url = serve((400, {"code": "REJECT_CARD_COMPANY"}), (400, {"code": "PROVIDER_ERROR"})).url
    charge = {"transaction_id": "t", "provider": "toss", "amount_minor": 1, "currency": "KRW"}

    def confirm():
        with FakeClient().watch(**charge, unknown_if=page["toss_does_not_know"]) as call:
            return call.post(url).status_code

    assert confirm() == 400
    with pytest.raises(payments_worker.OutcomeUnknown):
        confirm()
