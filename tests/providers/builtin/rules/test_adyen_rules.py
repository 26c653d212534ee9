import pytest

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from payments_worker.services.operating import operators
from tests.providers.builtin.adyen_double import AdyenDouble

CHARGE = example_transaction("p_1:1")
ELSEWHERE = {"alternate_requests": {"van_b": {"card": "c"}}}


@pytest.fixture
def adyen():
    return AdyenDouble(capture="later")


@pytest.fixture
def shop(open_shop, adyen):
    shop = open_shop(adyen)
    shop.report(CHARGE, **ELSEWHERE)
    return shop


@pytest.mark.parametrize("is_rescued", [True, False])
def test_nothing_is_charged_elsewhere_while_adyen_retries(shop, adyen, is_rescued):
    adyen.approve(CHARGE, method="rescued")
    shop.deliver()
    shop.run(days=20)
    assert (shop.state(CHARGE.id), shop.cases()) == ("PROCESSING", [])

    if is_rescued:
        adyen.approve_again(CHARGE)
    adyen.about(CHARGE, "AUTORESCUE", is_rescued, reason="maxRetryAttemptsReached")
    shop.deliver()

    assert shop.books(CHARGE) == (("SUCCESS", 4990, 0) if is_rescued else ("FAILED", 0, 0))
    assert (shop.paid_elsewhere(), shop.cases()) == ([], [])


@pytest.mark.parametrize("order", [1, -1])
def test_refunds_under_the_charges_reference_add_up_in_any_order(shop, adyen, order):
    adyen.approve(CHARGE)
    adyen.give_back(CHARGE, 990)
    shop.deliver(*adyen.sent_callbacks()[::order])
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 990)

    adyen.give_back(CHARGE, 4000)
    shop.deliver()
    assert (shop.books(CHARGE), shop.cases()) == (("REVERSED", 4990, 4990), [])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("end", ["cancels", "expires"])
def test_letting_go_of_990_leaves_the_4000_that_were_captured(shop, adyen, end, order):
    adyen.has_multiple_captures = True
    adyen.hold(CHARGE)
    adyen.capture(CHARGE, 4000)
    if end == "cancels":
        adyen.by_hand(CHARGE, end)
    else:
        adyen.expire(CHARGE)
    shop.deliver(*adyen.sent_callbacks()[::order])

    assert (shop.books(CHARGE), shop.cases()) == (("SUCCESS", 4000, 0), [])


def test_a_hold_that_expires_is_reversed(shop, adyen):
    adyen.hold(CHARGE)
    adyen.expire(CHARGE)
    shop.deliver()

    assert shop.books(CHARGE) == ("REVERSED", 4990, 4990)


def test_cancelling_one_of_two_payments_leaves_the_other(shop, adyen):
    adyen.approve_again(CHARGE)
    adyen.approve(CHARGE)
    adyen.by_hand(CHARGE, "reversals")
    first, second, cancel = adyen.sent_callbacks()
    shop.deliver(second, cancel, first)
    shop.run(hours=1)

    assert (shop.books(CHARGE), shop.cases()) == (("SUCCESS", 9980, 4990), [])


def test_a_capture_with_its_own_reference_counts_once_for_its_charge(shop, adyen):
    adyen.hold(CHARGE)
    capture = adyen.operation(CHARGE, Kind.CAPTURE, "c_1", 3000)
    shop.report(capture, request={"merchantAccount": "DoubleShop"})
    shop.deliver()
    shop.run(minutes=5)
    shop.deliver()

    assert (shop.state(capture.id), shop.books(CHARGE), shop.cases()) == ("SUCCESS", ("SUCCESS", 3000, 0), [])


def test_a_chargeback_that_is_defended_and_then_lost(shop, adyen):
    adyen.approve(CHARGE)
    dispute = adyen.dispute(CHARGE)
    shop.deliver()
    assert shop.events(CHARGE.id)[-1] == "contested"

    adyen.take_back(CHARGE, pspReference=dispute)
    shop.deliver()
    assert shop.books(CHARGE) == ("REVERSED", 4990, 4990)
    adyen.defend(CHARGE, dispute)
    shop.deliver()
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 0)
    adyen.take_back(CHARGE, "SECOND_CHARGEBACK", pspReference=dispute)
    shop.deliver()
    assert (shop.books(CHARGE), shop.paid_elsewhere()) == (("REVERSED", 4990, 4990), [])


def test_a_capture_that_fails_later_gets_a_case_and_no_new_attempt(shop, adyen):
    adyen.hold(CHARGE)
    adyen.fail_later(adyen.capture(CHARGE, 4990))
    shop.deliver()

    assert (shop.world.transaction(CHARGE.id).captured, shop.cases()) == (False, ["movement_undone"])
    assert shop.paid_elsewhere() == []


def test_a_charge_that_we_gave_up_on_but_was_captured_is_refunded_by_a_redrive(open_shop, adyen):
    shop = open_shop(adyen, give_up_within="23h", compensate_with=[])
    adyen.approve(CHARGE)
    shop.report(CHARGE)
    shop.run(hours=1)
    shop.deliver()
    assert shop.cases() == ["reversal_refused"]

    operators.redrive(shop.world.core, [CHARGE.id], "oncall", "refund it")
    shop.run(minutes=1)
    shop.deliver()

    assert shop.books(CHARGE) == ("REVERSED", 4990, 4990)


def test_a_refund_that_fails_later_is_contested(shop, adyen):
    adyen.approve(CHARGE)
    refund = adyen.operation(CHARGE, Kind.REFUND, "r_1", 1000)
    adyen.approve(refund)
    shop.report(refund)
    shop.deliver()
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 1000)

    adyen.fail_later(adyen.outbox[-1])
    shop.deliver()
    assert (shop.events(refund.id)[-1], shop.cases()) == ("contested", ["failed_after_success"])


def test_an_offer_that_is_closed_fails(shop, adyen):
    psp = adyen.leave_processing(CHARGE)["psp"]
    adyen.announce("OFFER_CLOSED", True, CHARGE.id, adyen.amount(CHARGE), pspReference=psp)
    shop.deliver()

    assert (shop.books(CHARGE), shop.paid_elsewhere()) == (("FAILED", 0, 0), [])


def test_a_resend_with_a_disabled_token_fails(open_shop, adyen):
    shop = open_shop(adyen)
    shop.report(CHARGE, request=adyen.stored_request(CHARGE, "disabled"))
    shop.run(hours=1)

    assert (shop.books(CHARGE), shop.cases()) == (("FAILED", 0, 0), [])
