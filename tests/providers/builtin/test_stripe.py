import time
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind, Progress, State
from payments_worker.providers.adapter import BadSignature
from payments_worker.providers.double import drive, example_transaction
from payments_worker.providers.replies import Unanswered
from payments_worker.providers.stripe.webhooks import is_signed
from tests.providers.builtin.stripe_double import SECRET, StripeDouble, error, event, signed
from tests.providers.builtin.support import outside_file, parts

CHARGE = example_transaction("p_1:1")
REFUND = example_transaction("r_1", kind=Kind.REFUND, amount_minor=1000, original_transaction_id=CHARGE.id)
PAYOUT = example_transaction("t_1", kind=Kind.TRANSFER)


@pytest.fixture
def stripe():
    double = StripeDouble()
    double.now = int(CHARGE.sent_at.timestamp())
    return double


def others(stripe, number, **form):
    for each in range(number):
        stripe.approve(example_transaction(f"other-{each}"), **form)


def test_the_list_is_read_to_its_end_while_search_lags(stripe):
    stripe.search_lags = True
    stripe.approve(CHARGE)
    others(stripe, 150)

    assert stripe.inquire(CHARGE).status is Status.SUCCESS


def test_a_list_too_long_to_read_is_no_proof_of_absence_until_narrowed():
    stripe = StripeDouble(list_pages_max=1)
    others(stripe, 101, customer="cus_other")
    charge = example_transaction("p_1:1")

    assert stripe.inquire(charge).status is Status.NO_ANSWER
    assert stripe.inquire(replace(charge, lookup={"customer": "cus_1"})).status is Status.NOT_FOUND


def test_the_list_reaches_as_far_as_our_last_resend(stripe):
    stripe.search_lags = True
    stripe.now += 3000
    stripe.approve(CHARGE)
    resent = replace(CHARGE, progress=Progress(send_ended_at=CHARGE.sent_at + timedelta(seconds=3000)))

    assert stripe.inquire(resent).status is Status.SUCCESS


def test_a_gateway_that_forgot_the_metadata_is_never_told_not_found(stripe):
    stripe.approve(CHARGE, **{"metadata[transaction_id]": None})

    answer = stripe.inquire(CHARGE)

    assert answer.status is Status.NO_ANSWER
    assert "metadata[transaction_id]" in answer.reason


@pytest.mark.parametrize("reference", ['x" OR status:"succeeded', "back\\slash'", "P_1:1"])
def test_search_finds_exactly_the_reference(stripe, reference):
    stripe.approve(CHARGE)
    odd = example_transaction(reference, amount_minor=700)
    stripe.approve(odd)

    assert stripe.inquire(odd).amount_minor == 700


def test_two_payments_under_one_reference_are_left_to_a_person(stripe):
    stripe.approve(CHARGE)
    stripe.approve(replace(CHARGE, idempotency_key="another"))

    assert "paid twice" in stripe.inquire(CHARGE).reason
    assert stripe.reverse(CHARGE).status is Status.NO_ANSWER


def test_a_declined_intent_does_not_hide_a_paid_one(stripe):
    declined = stripe.decline(CHARGE)
    stripe.approve(replace(CHARGE, idempotency_key="another"))
    known = replace(CHARGE, provider_reference=declined["id"], state=State.SUCCESS)

    stripe.search_lags = True
    assert stripe.reverse(known).status is Status.NO_ANSWER
    stripe.search_lags = False
    assert stripe.reverse(known).status is Status.REVERSED
    assert stripe.paid_minor(CHARGE) == 0


def test_a_resend_equals_the_gateways_original(stripe):
    nested = {"payment_method_types[0]": "card", "metadata[order]": "a&b=c"}
    stripe.approve(CHARGE, currency="EUR", **nested)
    request = stripe.stored_request(CHARGE) | {
        "currency": "EUR",
        "customer": None,
        "payment_method_types": ["card"],
        "metadata": {"order": "a&b=c", "transaction_id": CHARGE.id},
    }

    assert stripe.send(CHARGE, request).status is Status.SUCCESS
    assert stripe.paid_minor(CHARGE) == 4990


def test_a_new_attempt_gets_its_own_reference_and_amount(stripe):
    request = stripe.stored_request(CHARGE) | {
        "amount": 1,
        "currency": "usd",
        "metadata": {"transaction_id": "old"},
    }

    assert stripe.send(CHARGE, request).currency == "EUR"
    assert stripe.paid_minor(CHARGE) == 4990


def test_a_key_that_stripe_has_seen_with_other_parameters_is_in_use(stripe):
    stripe.approve(CHARGE, description="the gateway left this out of its report")

    assert stripe.send(CHARGE).status is Status.PROCESSING


def test_a_stored_500_stays_open_until_stripe_finishes_the_work(stripe):
    stripe.faults.append(error(500, type="api_error"))

    assert stripe.send(CHARGE).status is Status.NO_ANSWER
    assert stripe.send(CHARGE).status is Status.PROCESSING
    stripe.approve(replace(CHARGE, idempotency_key="stripe's own repair"))
    assert stripe.send(CHARGE).status is Status.SUCCESS


def test_a_replayed_decline_is_not_believed_over_the_intent(stripe):
    request = {"payment_method": "pm_declined_do_not_honor", "confirm": True}
    assert stripe.send(CHARGE, request).status is Status.FAILED
    stripe.confirm(stripe.objects["payment_intents"][0], {"payment_method": "pm_card_visa"})

    assert stripe.send(CHARGE, request).status is Status.SUCCESS


def test_a_confirm_that_never_arrived_is_sent_again_but_not_for_another_amount(stripe):
    intent = stripe.approve(replace(CHARGE, idempotency_key="create"), confirm=None)
    confirm = replace(CHARGE, lookup={"payment_intent": intent["id"]})
    request = {"payment_method": "pm_card_visa"}

    assert stripe.inquire(confirm).awaits_send
    assert stripe.send(replace(confirm, amount_minor=1), request).status is Status.NO_ANSWER
    assert stripe.paid_minor(CHARGE) == 0
    assert stripe.send(confirm, request).status is Status.SUCCESS
    assert stripe.paid_minor(CHARGE) == 4990


@pytest.mark.parametrize(
    ("code", "advice", "expected"),
    [
        ("insufficient_funds", {}, (DeclineClass.SOFT, None)),
        ("brand_new_code", {}, (DeclineClass.SOFT, None)),
        ("stolen_card", {"advice_code": "confirm_card_data"}, (DeclineClass.HARD, None)),
        ("expired_card", {}, (DeclineClass.CUSTOMER_ACTION, None)),
        ("do_not_honor", {"advice_code": "do_not_try_again"}, (DeclineClass.HARD, None)),
        ("do_not_honor", {"network_advice_code": "25"}, (DeclineClass.SOFT, 86400)),
    ],
)
def test_declines_are_classed(stripe, code, advice, expected):
    stripe.decline(CHARGE, code)["last_payment_error"].update(advice)

    answer = stripe.inquire(CHARGE)

    assert (answer.status, answer.code) == (Status.FAILED, code)
    assert (answer.decline_class, answer.retry_after_seconds) == expected


@pytest.mark.parametrize(("currency", "theirs"), [("ISK", 50000), ("UGX", 50000), ("MGA", 5), ("JPY", 500)])
def test_amounts_are_converted_both_ways(stripe, currency, theirs):
    charge = replace(CHARGE, currency=currency, amount_minor=500)

    assert stripe.send(charge).amount_minor == 500
    assert stripe.objects["payment_intents"][0]["amount"] == theirs


def test_an_amount_that_stripe_cannot_express_is_not_rounded(stripe):
    assert stripe.send(replace(CHARGE, currency="MGA", amount_minor=550)).status is Status.NO_ANSWER
    assert stripe.requests == []


def test_a_hold_is_reported_as_not_captured_and_is_cancelled(stripe):
    stripe.approve(CHARGE, capture_method="manual")

    assert stripe.inquire(CHARGE).captured is False
    assert stripe.reverse(CHARGE).status is Status.REVERSED
    assert stripe.inquire(CHARGE).status is Status.REVERSED
    assert (stripe.paid_minor(CHARGE), stripe.objects["refunds"]) == (0, [])


def test_a_hold_captured_under_our_cancel_is_refunded(stripe):
    intent = stripe.approve(CHARGE, capture_method="manual")

    def capture_first(request):
        if request.url.endswith("/cancel"):
            intent["status"] = "succeeded"
        return stripe.handle(request)

    assert drive(stripe.adapter.reverse(CHARGE), capture_first).status is Status.REVERSED
    assert stripe.paid_minor(CHARGE) == 0


def test_an_intent_that_someone_cancelled_invites_no_other_attempt(stripe):
    stripe.approve(CHARGE, confirm=None)["status"] = "canceled"

    assert stripe.inquire(CHARGE).decline_class is DeclineClass.CUSTOMER_ACTION


def test_a_pending_refund_is_not_a_reversal_yet(stripe):
    stripe.approve(CHARGE)
    stripe.refund_status = "pending"

    assert [stripe.reverse(CHARGE).status for _ in range(2)] == [Status.PROCESSING] * 2
    assert stripe.inquire(CHARGE).status is Status.SUCCESS
    [refund] = stripe.objects["refunds"]
    refund["status"] = "succeeded"
    assert stripe.inquire(CHARGE).status is Status.REVERSED


def test_a_reversal_waits_for_the_gateways_own_pending_refund(stripe):
    intent = stripe.approve(CHARGE)
    stripe.original(REFUND, "refunds", payment_intent=intent["id"])["status"] = "pending"

    assert stripe.reverse(CHARGE).status is Status.PROCESSING
    assert stripe.paid_minor(CHARGE) == 1000


def test_a_stored_500_does_not_block_the_next_try_at_a_reversal(stripe):
    stripe.approve(CHARGE)
    stripe.faults.append(error(500, type="api_error"))

    tries = [stripe.reverse(replace(CHARGE, progress=Progress(reversals_sent=n))).status for n in (1, 2, 3)]

    assert tries == [Status.NO_ANSWER, Status.REVERSED, Status.REVERSED]
    assert len(stripe.objects["refunds"]) == 1


def test_a_disputed_charge_is_not_reversible(stripe):
    stripe.approve(CHARGE)
    stripe.faults.append(error(400, code="charge_disputed"))

    assert stripe.reverse(CHARGE).status is Status.NOT_REVERSIBLE


def test_a_partial_refund_is_sent_once_found_and_leaves_the_charge_standing(stripe):
    request = {"payment_intent": stripe.approve(CHARGE)["id"]}
    assert stripe.inquire(REFUND).status is Status.NOT_FOUND

    assert [stripe.send(REFUND, request).status for _ in range(2)] == [Status.SUCCESS] * 2

    assert stripe.inquire(REFUND).amount_minor == 1000
    assert stripe.paid_minor(CHARGE) == 3990
    assert (stripe.inquire(CHARGE).status, stripe.inquire(CHARGE).captured) == (Status.SUCCESS, True)


def test_a_payout_succeeds_only_once_paid_and_can_still_fail(stripe):
    assert stripe.send(PAYOUT, {}).status is Status.PROCESSING
    [payout] = stripe.objects["payouts"]
    payout["status"] = "paid"
    assert stripe.inquire(PAYOUT).status is Status.SUCCESS

    payout.update(status="failed", failure_code="account_closed")
    [(reference, answer)] = stripe.hear(*signed(event("payout.failed", payout)))
    assert (reference, answer.status, answer.decline_class) == (PAYOUT.id, Status.FAILED, DeclineClass.HARD)


def test_a_paid_event_that_arrives_after_the_failure_is_no_success(stripe):
    payout = stripe.original(PAYOUT, "payouts")
    late = signed(event("payout.paid", payout | {"status": "paid"}))
    payout["status"] = "failed"

    first, second = (answer for _, answer in stripe.hear(*late))

    assert (first.status, second.status) == (Status.PROCESSING, Status.HINT)
    assert (
        stripe.inquire(replace(PAYOUT, provider_reference=first.provider_reference)).status is Status.FAILED
    )


def test_signature_made_by_stripes_library_is_accepted_for_five_minutes():
    vector = outside_file("signature-vectors.json")["stripe"]
    secrets, body = ["whsec_newer", vector["secret"]], vector["body"].encode()

    assert is_signed(secrets, vector["header"] + ",v1=" + "0" * 64, body, 1700000300)
    assert not is_signed(secrets, vector["header"], body, 1700000301)
    assert not is_signed(secrets, vector["header"].replace("v1", "v0"), body, 1700000000)


@pytest.mark.parametrize("signing", [{"secret": "whsec_other"}, {"secret": SECRET, "age": 400}])
def test_a_wrong_or_old_signature_is_refused(stripe, signing):
    with pytest.raises(BadSignature):
        stripe.hear(*signed(event("payment_intent.succeeded", stripe.approve(CHARGE)), **signing))


def test_events_that_may_be_stale_or_another_accounts_are_only_hints(stripe):
    failed = event("payment_intent.payment_failed", stripe.decline(CHARGE))
    foreign = event(
        "payment_intent.succeeded", stripe.approve(replace(CHARGE, idempotency_key="k")), account="acct_9"
    )
    stripe.reverse(CHARGE)
    refunded = event("refund.updated", stripe.objects["refunds"][0])

    for each in (failed, foreign, refunded):
        assert [(id_, answer.status) for id_, answer in stripe.hear(*signed(each))] == [
            (CHARGE.id, Status.HINT)
        ]


def test_a_failed_refund_of_ours_is_a_refused_reversal(stripe):
    stripe.approve(CHARGE)
    stripe.refund_status = "failed"
    assert stripe.reverse(CHARGE).status is Status.NOT_REVERSIBLE

    [(reference, answer)] = stripe.hear(*signed(event("refund.failed", stripe.objects["refunds"][0])))
    assert (reference, answer.status) == (CHARGE.id, Status.NOT_REVERSIBLE)


def test_other_events_and_test_events_under_a_live_key_are_ignored(stripe):
    succeeded = event("payment_intent.succeeded", stripe.approve(CHARGE))

    assert stripe.hear(*signed(event("customer.created", {"id": "cus_1"}))) == []
    assert StripeDouble(api_key="sk_live_double").hear(*signed(succeeded)) == []


def test_settlement_gives_every_page_in_the_payments_own_currency(stripe):
    stripe.now = int(datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp())
    intent = stripe.approve(CHARGE)
    stripe.original(REFUND, "refunds", payment_intent=intent["id"])
    stripe.reverse(CHARGE)
    stripe.original(PAYOUT, "payouts")
    stripe.book("stripe_fee", None)
    others(stripe, 120)

    rows = stripe.settlement(date(2027, 1, 2))

    assert len({row.row_id for row in rows}) == len(rows) == 124
    assert [(row.transaction_id, row.status, row.amount_minor, row.currency) for row in rows[120:]] == [
        (PAYOUT.id, Status.PROCESSING, 4990, "EUR"),
        (CHARGE.id, Status.REVERSED, 4990, "EUR"),
        (REFUND.id, Status.SUCCESS, 1000, "EUR"),
        (CHARGE.id, Status.SUCCESS, 4990, "EUR"),
    ]


def test_a_settlement_day_is_in_the_providers_time_zone():
    stripe = StripeDouble(timezone="Asia/Seoul")
    stripe.now = int(datetime(2027, 1, 1, 15, tzinfo=UTC).timestamp())
    stripe.approve(CHARGE)

    assert [len(stripe.settlement(date(2027, 1, day))) for day in (1, 2)] == [0, 1]


def test_a_settlement_page_that_cannot_be_read_in_full_raises(stripe):
    stripe.now = int(time.time())
    stripe.book("charge", "ch_not_expanded")

    with pytest.raises(Unanswered):
        stripe.settlement(datetime.fromtimestamp(stripe.now, UTC).date())


def test_every_parameter_that_we_send_is_in_stripes_openapi_file(stripe):
    paths = outside_file("openapi/stripe-2023.json")["paths"]
    stripe.search_lags = True
    held = replace(CHARGE, id="held", idempotency_key="held", lookup={"customer": "cus_1"})
    stripe.approve(held, capture_method="manual", customer="cus_1")
    stripe.send(CHARGE)
    stripe.send(REFUND, {"payment_intent": stripe.objects["payment_intents"][-1]["id"]})
    stripe.send(PAYOUT, {})
    assert [stripe.reverse(each).status for each in (held, CHARGE)] == [Status.REVERSED] * 2
    assert [stripe.inquire(each).status for each in (REFUND, PAYOUT)] == [Status.SUCCESS, Status.PROCESSING]
    stripe.settlement(CHARGE.sent_at.date())

    for request in stripe.requests:
        path, query = parts(request)
        operation = paths["/" + "/".join("{intent}" if each.startswith("pi_") else each for each in path)]
        operation = operation[request.method.lower()]
        known = {each["name"] for each in operation.get("parameters", ())}
        known |= set(
            operation["requestBody"]["content"]["application/x-www-form-urlencoded"]["schema"]["properties"]
        )
        sent = query | dict(parse_qsl((request.body or b"").decode()))
        assert {name.partition("[")[0] for name in sent} <= known, request.url


@pytest.mark.parametrize(("version", "released"), [("2024-06-20", 3000), ("2025-03-31.basil", 0)])
def test_the_uncaptured_part_of_a_charge_is_no_refund_of_it(version, released):
    stripe = StripeDouble(api_version=version)
    intent = stripe.approve(CHARGE)
    stripe.charges[intent["latest_charge"]]["amount_captured"] = 1990
    today = datetime.fromtimestamp(stripe.now, UTC).date()

    def refund(amount):
        stripe.create_refunds({"payment_intent": intent["id"], "amount": amount})

    if released:
        refund(released)
    assert stripe.inquire(CHARGE).status is Status.SUCCESS
    assert [row.status for row in stripe.settlement(today)] == [Status.SUCCESS]

    refund(1990)
    assert stripe.inquire(CHARGE).status is Status.REVERSED
    assert [row.status for row in stripe.settlement(today)] == [Status.REVERSED, Status.SUCCESS]
