from datetime import timedelta

import pytest

from payments_worker.domain.model import Kind
from tests.providers.builtin import portone_double, toss_double
from tests.providers.builtin.portone_double import PortOneDouble
from tests.providers.builtin.toss_double import TossDouble

both = pytest.mark.parametrize("double_class", [TossDouble, PortOneDouble])


@pytest.fixture
def start(open_shop):
    def start(double_class):
        double = double_class()
        return open_shop(double), double, double.transaction("order000001")

    return start


@both
def test_a_payment_emptied_in_parts_is_never_announced_as_paid(start, double_class):
    shop, double, charge = start(double_class)
    double.approve(charge)
    double.give_back(charge, 990)
    double.give_back(charge, 4000)
    shop.report(charge)
    shop.run(minutes=1)

    assert (shop.books(charge), shop.cases()) == (("REVERSED", 4990, 4990), [])
    assert "succeeded" not in shop.events(charge.id)


@both
def test_a_refund_that_both_it_and_its_charge_show_counts_once(start, double_class):
    shop, double, charge = start(double_class)
    double.approve(charge)
    refund = double.operation(charge, Kind.REFUND, "refund1", 3000)
    double.approve(refund)
    shop.report(charge)
    shop.report(refund)
    shop.run(minutes=1)

    assert (shop.state(refund.id), shop.books(charge), shop.cases()) == (
        "SUCCESS",
        ("SUCCESS", 4990, 3000),
        [],
    )


@both
def test_a_deposit_is_followed_each_time_that_it_is_made_and_withdrawn(start, double_class):
    shop, double, charge = start(double_class)
    double.issue_account(charge, shop.world.clock.time + timedelta(days=3650))
    shop.report(charge)

    for _ in range(2):
        double.deposit(charge)
        shop.deliver(double.callback(charge))
        assert shop.books(charge) == ("SUCCESS", 4990, 0)
        double.withdraw_deposit(charge)
        shop.deliver(double.callback(charge))
        assert shop.books(charge) == ("REVERSED", 4990, 4990)
    assert "returned" in shop.cases()


@both
def test_a_virtual_account_waits_quietly_and_then_fails(start, double_class):
    shop, double, charge = start(double_class)
    double.issue_account(charge, shop.world.clock.time + timedelta(days=3650))
    shop.report(charge)
    shop.run(hours=2)
    assert (shop.events(charge.id)[-1], shop.cases()) == ("pending", [])

    double.expire_account(charge)
    shop.run(hours=6)
    assert (shop.books(charge), shop.cases()) == (("FAILED", 0, 0), [])


def test_a_removed_billing_key_fails_at_the_first_resend(start):
    shop, toss, charge = start(TossDouble)
    shop.report(charge, request=toss.stored_request(charge) | {"billingKey": "removed"})
    shop.run(minutes=5)

    assert shop.world.transaction(charge.id).code == "ALREADY_REMOVED_BILLING_KEY"
    assert shop.books(charge) == ("FAILED", 0, 0)


@pytest.mark.parametrize(
    ("double_class", "refusal"),
    [
        (TossDouble, toss_double.error(400, "REFUND_REJECTED")),
        (PortOneDouble, portone_double.error(409, "MAX_CANCEL_COUNT_REACHED")),
    ],
)
def test_a_reversal_that_is_refused_is_sent_once_and_gets_a_case(start, double_class, refusal):
    shop, double, charge = start(double_class)
    double.approve(charge)
    double.faults += [refusal] * 100
    shop.report(charge)
    shop.run(minutes=1)
    assert shop.world.api.post(f"/v1/payments/{charge.id}/cancel", json={}).is_success
    shop.run(hours=6)

    assert (len(double.faults), len(shop.cases())) == (99, 1)
    assert shop.books(charge) == ("SUCCESS", 4990, 0)


def test_a_confirm_that_never_reached_portone_is_sent(start):
    shop, portone, charge = start(PortOneDouble)
    portone.open_window(charge)
    shop.report(charge, request={"paymentToken": "good"})
    shop.run(minutes=5)

    assert (shop.books(charge), shop.cases()) == (("SUCCESS", 4990, 0), [])


def test_our_own_attempt_has_an_id_that_every_gateway_behind_portone_takes(start):
    shop, portone, charge = start(PortOneDouble)
    portone.legal_id = r"[A-Za-z0-9]{1,40}"
    portone.decline(charge)
    shop.report(charge, request=portone.stored_request(charge), renewal=True)
    shop.run(days=2)

    assert [each["status"] for each in portone.payments.values()] == ["FAILED", "PAID"]
