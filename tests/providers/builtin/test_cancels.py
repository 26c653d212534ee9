"""Refunds and reversals at Toss and PortOne, which work alike."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind, State
from payments_worker.providers.double import drive
from tests.providers.builtin.portone_double import PortOneDouble
from tests.providers.builtin.toss_double import TossDouble


@pytest.fixture(params=[TossDouble, PortOneDouble])
def provider(request):
    return request.param()


@pytest.fixture
def charge(provider):
    transaction = provider.transaction("order-000001")
    provider.approve(transaction)
    return transaction


@pytest.fixture
def refund(provider, charge):
    return provider.transaction(
        "refund:1",
        kind=Kind.REFUND,
        amount_minor=1000,
        original_transaction_id=charge.id,
        lookup={"payment_key": "key0"},
    )


def cancels(provider, charge):
    payment = provider.payments[charge.id]
    return payment.get("cancels") or payment["cancellations"]


def test_a_refund_is_sent_once_and_told_from_its_twin(provider, charge, refund):
    twin = replace(refund, id="refund:12", idempotency_key="the-key-of-the-twin")
    assert provider.send(twin, {}).status is Status.SUCCESS
    assert provider.inquire(refund).status is Status.NOT_FOUND

    assert [provider.send(refund, {}).status for _ in range(2)] == [Status.SUCCESS] * 2

    assert provider.inquire(refund).amount_minor == 1000
    assert provider.paid_minor(charge) == 2990
    assert provider.inquire(charge).status is Status.SUCCESS


def test_a_cancel_without_a_reference_may_be_our_refund(provider, charge, refund):
    provider.send(refund, {})
    cancels(provider, charge)[0].update(cancelReason="고객 요청", reason="고객 요청")

    assert provider.inquire(refund).status is Status.NO_ANSWER
    assert provider.inquire(replace(refund, amount_minor=999)).status is Status.NOT_FOUND


def test_a_refund_of_an_unknown_payment_is_not_said_to_be_absent(provider, refund):
    lost = replace(refund, original_transaction_id="order-999999", lookup=None)

    assert provider.inquire(lost).status is Status.NO_ANSWER
    assert provider.inquire(replace(lost, original_transaction_id=None)).status is Status.NO_ANSWER


def test_a_refund_of_too_much_fails_for_good(provider, charge, refund):
    answer = provider.send(replace(refund, amount_minor=5000), {})

    assert (answer.status, answer.decline_class) == (Status.FAILED, DeclineClass.HARD)
    assert provider.paid_minor(charge) == 4990


def test_a_full_refund_is_not_failed_by_its_own_repetition(provider, charge, refund):
    full = replace(refund, amount_minor=4990)
    provider.send(full, {})
    provider.stored_replies.clear()

    assert provider.send(full, {}).status is Status.SUCCESS
    assert provider.inquire(charge).status is Status.REVERSED


def test_a_cancel_under_way_is_not_a_reversal_yet(provider, charge):
    provider.cancel_status = "REQUESTED" if isinstance(provider, PortOneDouble) else "IN_PROGRESS"

    assert [provider.reverse(charge).status for _ in range(2)] == [Status.PROCESSING] * 2
    assert provider.inquire(charge).status is Status.SUCCESS
    assert len(cancels(provider, charge)) == 1


def test_already_cancelled_confirms_a_reversal(provider, charge):
    def gateway_cancels_first(request):
        if request.method == "POST":
            provider.handle(request)
            provider.stored_replies.clear()
        return provider.handle(request)

    answer = drive(provider.adapter.reverse(charge), gateway_cancels_first)

    assert (answer.status, "ALREADY" in answer.code) == (Status.REVERSED, True)


@pytest.fixture
def account(provider):
    """A charge whose virtual account can be paid for three days."""
    charge = provider.transaction("order-000002")
    provider.issue_account(charge, charge.sent_at + timedelta(days=3))
    return charge


def test_a_virtual_account_is_pending_until_it_expires(provider, account):
    answer = provider.inquire(account)
    assert (answer.status, answer.expected_within_seconds) == (Status.PROCESSING, 4 * 86400)

    provider.expire_account(account)

    answer = provider.inquire(account)
    assert (answer.status, answer.decline_class) == (Status.FAILED, DeclineClass.CUSTOMER_ACTION)


def test_a_deposit_that_is_withdrawn_is_returned_even_once_the_account_has_expired(provider, account):
    provider.deposit(account)
    assert provider.inquire(account).status is Status.SUCCESS

    provider.withdraw_deposit(account)
    provider.expire_account(account)

    assert provider.inquire(replace(account, state=State.SUCCESS)).status is Status.RETURNED


def test_an_empty_account_can_be_closed_and_then_has_paid_nothing(provider, account):
    assert provider.reverse(account).status is Status.REVERSED

    assert provider.inquire(replace(account, is_being_reversed=True)).status is Status.REVERSED
    assert provider.inquire(account).status is Status.FAILED


def test_a_transfer_is_never_sent_or_said_to_be_absent(provider):
    transfer = provider.transaction("transfer-1", kind=Kind.TRANSFER)

    assert {provider.send(transfer).status, provider.inquire(transfer).status} == {Status.NO_ANSWER}
    assert provider.requests == []
