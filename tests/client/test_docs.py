from datetime import UTC, datetime

from payments_worker.transport.webhooks import signed_headers
from tests.support.pages import snippets


def test_the_pages_snippets_run(api, serve, monkeypatch):
    monkeypatch.setenv("PAYMENTS_WORKER_URL", api.url)
    monkeypatch.setenv("PAYMENTS_WORKER_TOKEN", "gateway-token")
    monkeypatch.setenv("EVENTS_SECRET", "whsec_a2V5")
    page = {}
    exec("\n".join(snippets("client.md", "python")), page)
    provider = serve((200, {"status": "SUCCESS"}), "reset")

    assert [page["charge"](provider.url, {}) for _ in range(2)] == ["SUCCESS", "TIMEOUT"]
    assert [seen.body["transaction_id"] for seen in api.seen] == ["p_8841:1"]

    applied = []
    api.script[:] = [(200, {"events": events, "next": "1"}) for events in ([{"id": "e1"}], [])]
    assert page["receive"](b"{}", {}, applied.append) == 401
    assert page["catch_up"](None, applied.append) == "1"
    body = b'{"id": "e2"}'
    headers = signed_headers(["whsec_a2V5"], "e2", datetime.now(UTC), body)
    assert page["receive"](body, headers, applied.append) == 204
    assert applied == [{"id": "e1"}, {"id": "e2"}]
    assert 0 <= page["countdown"] <= 300
