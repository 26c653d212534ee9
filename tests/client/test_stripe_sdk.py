"""The page's snippet around the real `stripe` package. The replies are scripted."""

import pytest
import stripe

from payments_worker import OutcomeUnknown
from payments_worker.testing import FakeClient
from tests.support.pages import snippets


def error(status, kind, **fields):
    return status, {"error": {"type": kind, "message": "No.", **fields}}


def intent(status):
    return 200, {"id": "pi_1", "object": "payment_intent", "status": status}


@pytest.fixture
def client():
    return FakeClient(["stripe"])


@pytest.fixture
def charge(client, monkeypatch):
    page = {"client": client}
    exec(*snippets("client.md", "python", "Around an SDK"), page)
    monkeypatch.setattr(stripe, "api_key", "sk_test_1")
    monkeypatch.setattr(stripe, "max_network_retries", 0)

    def run(url):
        monkeypatch.setattr(stripe, "api_base", url)
        return page["charge_with_stripe"]("p_1", "pm_1")

    return run


def test_a_success_is_passed_on_and_was_sent_under_the_gates_key(charge, client, serve):
    provider = serve(intent("succeeded"))

    assert charge(provider.url) == "SUCCESS"

    assert provider.seen[0].headers["Idempotency-Key"] == "p_1:1"
    assert (client.payment("p_1")["state"], client.server.reports) == ("authorised", [])


@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        (error(402, "card_error", code="card_declined"), stripe.CardError),
        (error(400, "invalid_request_error"), stripe.InvalidRequestError),
    ],
)
def test_a_decline_comes_through_as_it_is_and_frees_the_payment(charge, client, serve, reply, raised):
    with pytest.raises(raised):
        charge(serve(reply).url)

    assert (client.payment("p_1")["state"], client.server.reports) == ("open", [])


@pytest.mark.parametrize(
    "fault", ["reset", "cut_body", error(500, "api_error"), error(400, "idempotency_error"), (200, b"<html>")]
)
def test_any_other_error_is_reported_with_the_key(charge, client, serve, fault):
    with pytest.raises(OutcomeUnknown):
        charge(serve(fault).url)

    assert [each["idempotency_key"] for each in client.server.reports] == ["p_1:1"]


def test_a_refused_connection_may_have_followed_the_sdks_own_try(charge, closed_url):
    with pytest.raises(OutcomeUnknown) as caught:
        charge(closed_url)

    assert caught.value.timeout_type == "socket"


def test_an_intent_that_is_not_final_keeps_the_payment_blocked(charge, client, serve):
    assert charge(serve(intent("processing")).url) == "PROCESSING"
    assert client.payment("p_1")["state"] == "blocked"
