import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from standardwebhooks import webhooks

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import DeclineClass, Kind
from payments_worker.providers.adapter import BadSignature
from payments_worker.providers.double import example_transaction
from tests.providers.builtin.portone_double import PortOneDouble, error, signed
from tests.providers.builtin.support import outside_file

CHARGE = example_transaction("order-000001", currency="KRW", idempotency_key="a-key-of-16-letters")


@pytest.fixture
def portone():
    return PortOneDouble()


def test_a_502_is_a_decline_only_if_the_payment_says_so(portone):
    portone.faults.append(error(502, "PG_PROVIDER", pgCode="41"))
    assert portone.send(CHARGE).status is Status.NO_ANSWER

    answer = portone.send(replace(CHARGE, idempotency_key="another-long-enough-key"), {"billingKey": "bad"})
    # A gateway's 41 is not ISO 8583's lost card.
    assert (answer.status, answer.code, answer.decline_class) == (Status.FAILED, "41", DeclineClass.SOFT)


def test_the_users_table_classes_a_gateways_codes():
    portone = PortOneDouble(decline_codes={"F113": "hard"})
    portone.decline(CHARGE)

    assert portone.inquire(CHARGE).decline_class is DeclineClass.HARD


@pytest.mark.parametrize("code", ["PG_PROVIDER", "ALREADY_PAID", "IDEMPOTENCY_OUTSTANDING_REQUEST"])
def test_an_error_that_the_gateway_passes_on_as_a_decline_may_hide_a_payment(portone, code):
    assert portone.adapter.read_decline(code, None).status is Status.NO_ANSWER


def test_already_paid_is_a_success(portone):
    portone.approve(CHARGE)

    answer = portone.send(CHARGE)

    assert (answer.status, answer.captured) == (Status.SUCCESS, True)


def test_a_key_in_use_is_processing(portone):
    portone.faults.append(error(409, "IDEMPOTENCY_OUTSTANDING_REQUEST"))

    assert portone.send(CHARGE).status is Status.PROCESSING


def test_a_deleted_billing_key_needs_the_customer(portone):
    assert portone.send(CHARGE, {"billingKey": "deleted"}).decline_class is DeclineClass.CUSTOMER_ACTION


def test_a_confirm_is_sent_again_but_not_for_another_amount(portone):
    portone.open_window(CHARGE)
    other = replace(CHARGE, amount_minor=1, idempotency_key="another-long-enough-key")

    assert portone.inquire(CHARGE).awaits_send
    assert portone.send(other, {"paymentToken": "good"}).status is Status.NO_ANSWER
    assert portone.send(CHARGE, {"paymentToken": "good"}).status is Status.SUCCESS
    assert portone.paid_minor(CHARGE) == 4990


def test_a_confirm_with_a_dead_token_needs_the_customer(portone):
    portone.open_window(CHARGE)

    assert portone.send(CHARGE, {"paymentToken": "dead"}).decline_class is DeclineClass.CUSTOMER_ACTION


def test_a_capture_is_known_only_by_its_own_reply_and_is_never_for_a_part(portone):
    portone.approve(CHARGE)
    capture = portone.operation(CHARGE, Kind.CAPTURE, "capture1", 4990)

    assert (portone.inquire(capture).status, portone.inquire(capture).awaits_send) == (
        Status.PROCESSING,
        True,
    )
    assert portone.send(replace(capture, amount_minor=1000), {}).status is Status.NO_ANSWER
    assert [portone.send(capture, {}).status for _ in range(2)] == [Status.SUCCESS] * 2
    assert portone.captures == [CHARGE.id]


def test_a_dispute_that_is_resolved_has_ended(portone):
    portone.approve(CHARGE)
    portone.dispute(CHARGE)["status"] = "RESOLVED"

    assert portone.inquire(CHARGE).disputed is False


def test_a_key_reported_with_its_quotes_is_the_same_key(portone):
    portone.send(CHARGE)
    portone.send(replace(CHARGE, idempotency_key=f'"{CHARGE.idempotency_key}"'))

    assert len(portone.stored_replies) == 1
    assert json.loads(portone.requests[0].body)["amount"] == {"taxFree": 0, "total": 4990}


@pytest.mark.parametrize(("accepted", "expected"), [(False, Status.NO_ANSWER), (True, Status.SUCCESS)])
def test_a_test_channels_payment_counts_only_where_allowed(accepted, expected):
    portone = PortOneDouble(accept_test_channels=accepted)
    portone.approve(CHARGE)["channel"] = {"type": "TEST"}

    assert portone.inquire(CHARGE).status is expected


def test_the_store_is_named_in_look_ups_and_reversals():
    portone = PortOneDouble(store_id="store-1")
    portone.approve(CHARGE)

    portone.reverse(replace(CHARGE, lookup={"store_id": "store-2"}))

    assert portone.requests[0].url.endswith("?storeId=store-2")
    assert json.loads(portone.requests[1].body)["storeId"] == "store-2"


def test_webhooks_are_hints_and_other_news_is_ignored(portone):
    hint = [(CHARGE.id, Answer(Status.HINT))]

    assert portone.hear(*portone.callback(CHARGE)) == hint
    assert portone.hear(*signed({"payment_id": CHARGE.id, "status": "Paid"})) == hint
    assert portone.hear(*signed({"type": "BillingKey.Issued", "data": {"billingKey": "b"}})) == []


def test_without_a_secret_no_webhook_is_accepted(portone):
    with pytest.raises(BadSignature):
        PortOneDouble(callback_secret=[]).hear(*portone.callback(CHARGE))


def test_the_published_signature_is_accepted_at_its_time(monkeypatch):
    vector = outside_file("signature-vectors.json")["standard_webhooks_portone"]
    portone = PortOneDouble(callback_secret=vector["secret"])
    headers = {f"webhook-{name}": str(vector[name]) for name in ("id", "timestamp", "signature")}
    with pytest.raises(BadSignature):
        portone.hear(headers, vector["body"].encode())

    class Then(datetime):
        @classmethod
        def now(cls, tz=UTC):
            return datetime.fromtimestamp(vector["timestamp"], tz)

    monkeypatch.setattr(webhooks, "datetime", Then)

    assert portone.hear(headers, vector["body"].encode()) == []
    with pytest.raises(BadSignature):
        portone.hear(headers, vector["body"].encode() + b" ")
