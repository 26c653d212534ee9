import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import Kind
from payments_worker.providers.adapter import BadSignature
from payments_worker.providers.stripe.webhooks import is_signed
from tests.providers.builtin.stripe_double import CHARGE, PAYOUT, SECRET, StripeDouble, event, signed
from tests.providers.builtin.support import outside_file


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

    heard = stripe.hear(*signed(event("refund.failed", stripe.objects["refunds"][0])))
    assert [(id_, each.status) for id_, each in heard] == [
        (CHARGE.id, Status.NOT_REVERSIBLE),
        (CHARGE.id, Status.HINT),
    ]


def test_a_refund_that_copied_its_charges_metadata_says_nothing_of_the_charge(stripe):
    stripe.approve(CHARGE)
    refund = stripe.give_back(CHARGE, 1000) | {"metadata": {"transaction_id": CHARGE.id}, "status": "failed"}

    assert [each.kind for _, each in stripe.hear(*signed(event("refund.failed", refund)))] == [Kind.REFUND]


@pytest.mark.parametrize("name", ["v1.payment_intent.succeeded", "payment_intent.succeeded", "v2.core.ping"])
@pytest.mark.parametrize("more", [{}, {"data": {}}, {"data": None}])
def test_a_thin_event_is_acknowledged(stripe, name, more):
    related = {"id": "pi_1", "type": "payment_intent", "url": "/v1/payment_intents/pi_1"}
    thin = {"object": "v2.core.event", "type": name, "created": "2027-01-02T14:02:31.000Z"}

    assert stripe.hear(*signed(thin | {"related_object": related} | more)) == []


def test_other_events_and_test_events_under_a_live_key_are_ignored(stripe):
    succeeded = event("payment_intent.succeeded", stripe.approve(CHARGE))

    assert stripe.hear(*signed(event("customer.created", {"id": "cus_1"}))) == []
    assert StripeDouble(api_key="sk_live_double").hear(*signed(succeeded)) == []
