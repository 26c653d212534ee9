import json

import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind, State
from payments_worker.providers.adapter import BadSignature
from payments_worker.providers.double import example_transaction
from payments_worker.settings import ConfigurationError
from tests.providers.builtin.adyen_double import AdyenDouble, error, signed, webhook
from tests.providers.builtin.support import outside_file, parts, reply

CHARGE = example_transaction("p_1:1")
REFUND = example_transaction("r_1", kind=Kind.REFUND, amount_minor=1000)


@pytest.fixture
def adyen():
    return AdyenDouble()


def statuses(answers):
    return [(reference, answer.status) for reference, answer in answers]


@pytest.mark.parametrize("knows_psp_reference", [False, True])
def test_a_201_is_a_receipt_and_the_webhook_confirms(adyen, knows_psp_reference):
    payment = adyen.approve(CHARGE) if knows_psp_reference else adyen.hold(CHARGE)
    charge = replace(CHARGE, provider_reference=payment["psp"] if knows_psp_reference else None)

    assert [adyen.reverse(charge).status for _ in range(2)] == [Status.PROCESSING] * 2

    assert statuses(adyen.news()) == [(CHARGE.id, Status.REVERSED)]
    assert adyen.paid_minor(CHARGE) == 0


def test_a_cancel_by_our_reference_is_refused_once_captured_and_a_reversal_then_works(adyen):
    payment = adyen.approve(CHARGE)

    adyen.reverse(CHARGE)
    assert statuses(adyen.news()) == [(CHARGE.id, Status.NOT_REVERSIBLE)]

    adyen.reverse(replace(CHARGE, provider_reference=payment["psp"]))
    assert statuses(adyen.news()) == [(CHARGE.id, Status.REVERSED)]


def test_a_cancel_that_names_no_payment_confirms_nothing(adyen):
    adyen.announce("TECHNICAL_CANCEL", True, CHARGE.id, {"value": 0, "currency": "EUR"})

    assert adyen.news() == []


def test_a_refund_is_sent_once_and_ends_by_webhook(adyen):
    refund = replace(REFUND, lookup={"psp_reference": adyen.approve(CHARGE)["psp"]})

    assert [adyen.send(refund, {}).status for _ in range(2)] == [Status.PROCESSING] * 2

    [(reference, answer)] = adyen.news(Kind.REFUND)
    assert (reference, answer.status, answer.amount_minor) == (REFUND.id, Status.SUCCESS, 1000)
    assert answer.provider_reference == refund.lookup["psp_reference"]
    assert adyen.paid_minor(CHARGE) == 3990


def test_a_late_refund_failure_is_told_from_a_failed_reversal(adyen):
    payment = adyen.approve(CHARGE)
    adyen.fail_later(adyen.give_back(CHARGE, 1000))
    assert statuses(adyen.news(Kind.REFUND)) == [(CHARGE.id, Status.FAILED)]
    assert [(each.status, each.undone) for _, each in adyen.news()] == [(Status.REVERSED, True)]

    adyen.reverse(replace(CHARGE, provider_reference=payment["psp"]))
    adyen.fail_later(adyen.outbox[-1])
    assert statuses(adyen.news()) == [(CHARGE.id, Status.REVERSED), (CHARGE.id, Status.NOT_REVERSIBLE)]
    assert adyen.news(Kind.REFUND) == []


def test_a_refusal_that_adyen_will_retry_is_no_failure(adyen):
    adyen.approve(CHARGE, method="rescued")

    for answer in (adyen.send(CHARGE), adyen.news()[0][1]):
        assert (answer.status, answer.provider_reference) == (Status.PROCESSING, None)
        assert answer.expected_within_seconds > 48 * 86400


@pytest.mark.parametrize(
    ("code", "state", "expected"),
    [
        ("803", State.TIMEOUT, (DeclineClass.CUSTOMER_ACTION, False)),
        ("130", State.PENDING, (DeclineClass.SOFT, False)),
        ("130", State.TIMEOUT, (DeclineClass.SOFT, True)),
    ],
)
def test_a_422_closes_it_but_a_resends_may_be_about_our_copy_alone(adyen, code, state, expected):
    adyen.faults.append(error(422, code))

    answer = adyen.send(replace(CHARGE, state=state))

    assert (answer.status, answer.decline_class, answer.may_still_succeed) == (Status.FAILED, *expected)


def test_a_422_refuses_a_reversal(adyen):
    assert adyen.reverse(replace(CHARGE, provider_reference="unknown")).status is Status.NOT_REVERSIBLE


@pytest.mark.parametrize(("method", "code"), [("blocked", "5"), ("overused", "46"), ("revoked", "50")])
def test_a_refusal_is_classed_alike_by_reply_and_by_webhook(adyen, method, code):
    adyen.approve(CHARGE, method=method)

    for answer in (adyen.send(CHARGE), adyen.news()[0][1]):
        assert (answer.status, answer.code, answer.decline_class) == (Status.FAILED, code, DeclineClass.HARD)


def test_mastercards_advice_delays_the_next_attempt(adyen):
    advice = {"merchantAdviceCode": "24 : Retry after 1 hour"}
    adyen.faults.append(
        reply(200, {"resultCode": "Refused", "refusalReasonCode": "12", "additionalData": advice})
    )

    assert adyen.send(CHARGE).retry_after_seconds == 3600


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (error(409, "704"), Status.PROCESSING),
        (error(422, "704"), Status.PROCESSING),
        (reply(422, {"errorCode": "130"}, transient_error="true"), Status.NO_ANSWER),
        (error(503, "703"), Status.NO_ANSWER),
        (reply(200, {"resultCode": "ChallengeShopper"}), Status.PROCESSING),
        (reply(200, {"resultCode": "PartiallyAuthorised"}), Status.PROCESSING),
        (reply(200, {"resultCode": "AuthenticationFinished"}), Status.NO_ANSWER),
        (reply(200, {"resultCode": "Authorised", "merchantReference": "another"}), Status.NO_ANSWER),
    ],
)
def test_only_a_final_result_of_this_payment_is_an_outcome(adyen, fault, expected):
    adyen.faults.append(fault)

    assert adyen.send(CHARGE).status is expected


@pytest.mark.parametrize(
    ("capture", "extra", "expected"),
    [
        (None, {}, None),
        ("later", {}, False),
        ("immediate", {}, True),
        ("immediate", {"captureDelayHours": 2}, False),
        ("immediate", {"additionalData": {"manualCapture": "true"}}, False),
    ],
)
def test_captured_follows_the_account_and_the_request(capture, extra, expected):
    adyen = AdyenDouble(capture=capture)

    assert adyen.send(CHARGE, adyen.stored_request(CHARGE) | extra).captured is expected


@pytest.mark.parametrize(("currency", "theirs"), [("CLP", 50000), ("ISK", 50000), ("IDR", 5), ("KWD", 500)])
def test_amounts_are_converted_both_ways(adyen, currency, theirs):
    charge = replace(CHARGE, currency=currency, amount_minor=500)

    assert adyen.send(charge).amount_minor == adyen.news()[0][1].amount_minor == 500
    assert adyen.outbox[0]["amount"]["value"] == theirs


def test_an_amount_that_iso_cannot_express_does_not_block_the_webhook_queue(adyen):
    adyen.announce("AUTHORISATION", True, CHARGE.id, {"value": 150, "currency": "CLP"})

    assert statuses(adyen.news()) == [(CHARGE.id, Status.HINT)]


def test_another_merchant_account_is_neither_charged_nor_believed(adyen):
    request = adyen.stored_request(CHARGE) | {"merchantAccount": "Other"}
    adyen.announce(
        "AUTHORISATION", True, CHARGE.id, {"value": 1, "currency": "EUR"}, merchantAccountCode="Other"
    )

    assert adyen.send(CHARGE, request).status is Status.NO_ANSWER
    assert (adyen.requests, adyen.news()) == ([], [])


def test_one_unsigned_item_spoils_the_webhook(adyen):
    adyen.approve(CHARGE)
    [item] = adyen.outbox
    assert adyen.adapter.read_callback(*webhook(item)).acknowledgement == b"[accepted]"

    with pytest.raises(BadSignature):
        adyen.hear(*webhook(item, item | {"additionalData": {}}))


def test_a_key_that_is_not_hexadecimal_is_refused_at_start_up():
    with pytest.raises(ConfigurationError, match="callback_secret: write the webhook's HMAC key"):
        AdyenDouble(callback_secret="whsec_abc")


def test_the_published_signature_is_accepted():
    vector = outside_file("signature-vectors.json")["adyen"]
    psp, _, account, reference, value, currency, event, success = vector["message"].split(":")
    item = {
        "pspReference": psp,
        "merchantAccountCode": account,
        "merchantReference": reference,
        "amount": {"value": int(value), "currency": currency},
        "eventCode": event,
        "success": success,
        "additionalData": {"hmacSignature": vector["signature"]},
    }
    adyen = AdyenDouble(merchant_account=account, callback_secret=["00", vector["key_hex"]])

    assert statuses(adyen.hear(*webhook(item))) == [(reference, Status.SUCCESS)]


@pytest.mark.parametrize("name", ["backslash", "colon", "forwardslash", "mixed"])
def test_published_signatures_over_awkward_references_are_accepted(name):
    item = outside_file(f"adyen/hmac-{name}.json")
    key = outside_file("signature-vectors.json")["adyen_files"]["key_hex"]
    adyen = AdyenDouble(merchant_account=item["merchantAccountCode"], callback_secret=key)

    assert statuses(adyen.hear(*webhook(item))) == [(item["merchantReference"], Status.SUCCESS)]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("AUTHORISATION", ["charge SUCCESS"]),
        ("CANCELLATION", ["charge REVERSED", "void SUCCESS"]),
        ("CANCEL_OR_REFUND", ["charge REVERSED", "void SUCCESS", "refund SUCCESS"]),
        ("TECHNICAL_CANCEL", ["charge REVERSED", "void SUCCESS"]),
        ("CAPTURE", ["charge SUCCESS", "capture SUCCESS"]),
        ("CAPTURE_FAILED", ["charge SUCCESS undone", "charge FAILED", "capture FAILED"]),
        ("REFUND", ["refund FAILED"]),
        ("REFUND_FAILED", ["charge REVERSED undone", "refund FAILED"]),
        ("REFUNDED_REVERSED", ["charge REVERSED undone", "refund FAILED"]),
        ("REPORT_AVAILABLE", []),
    ],
)
def test_adyens_example_webhooks_are_read(event, expected):
    item = outside_file(f"adyen/webhook-{event}.json")["notificationItems"][0]["NotificationRequestItem"]
    adyen = AdyenDouble(merchant_account=item["merchantAccountCode"])

    answers = [answer for _, answer in adyen.hear(*webhook(signed(item)))]

    assert [f"{each.kind} {each.status}" + " undone" * each.undone for each in answers] == expected
    assert {each.provider_reference for each in answers} <= {
        item.get("originalReference", item["pspReference"])
    }


def test_every_request_is_valid_by_adyens_openapi_file(adyen):
    spec = outside_file("openapi/adyen-checkout-v71.json")
    psp = adyen.send(CHARGE).provider_reference
    adyen.send(REFUND, {"paymentPspReference": psp})
    for kind in (Kind.CAPTURE, Kind.VOID):
        adyen.send(adyen.operation(CHARGE, kind, kind.value, 4990))
    adyen.reverse(CHARGE)
    adyen.reverse(replace(CHARGE, provider_reference=psp))

    paths = set()
    for request in adyen.requests:
        paths.add(path := ("/" + "/".join(parts(request)[0])).replace(psp, "{paymentPspReference}"))
        schema = spec["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        validator = Draft202012Validator(schema | {"components": spec["components"]})
        validator.validate(body := json.loads(request.body))
        assert not validator.is_valid(body | {"unknown": 1})
    assert len(paths) == 6
