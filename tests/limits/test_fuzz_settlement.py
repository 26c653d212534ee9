"""A damaged page of a provider's books fails its pull with a reason of ours, or is reconciled."""

import json
from datetime import UTC, date, datetime

import pytest
from hypothesis import example, given

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from payments_worker.providers.replies import Unanswered
from payments_worker.services.settlement.pull import reconcile_day
from payments_worker.transport.messages import Reply
from tests.limits.fuzzing import damaged, tries
from tests.providers.builtin.stripe_double import StripeDouble
from tests.providers.builtin.support import reply
from tests.providers.builtin.toss_double import TossDouble

DAY = date(2027, 1, 2)
CHARGE = example_transaction("order-000001", currency="KRW")
REFUND = example_transaction(
    "refund-1", kind=Kind.REFUND, amount_minor=1000, currency="KRW", original_transaction_id=CHARGE.id
)


def books(name):
    """A charge that is refunded in part, and then reversed."""
    if name == "stripe":
        double = StripeDouble()
        double.now = int(datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp())
        double.send(REFUND, {"payment_intent": double.approve(CHARGE)["id"]})
    else:
        double = TossDouble()
        double.send(REFUND, {"paymentKey": double.approve(CHARGE)["paymentKey"]})
    double.reverse(CHARGE)
    return double


def read(double, first_reply):
    replies, handle = [first_reply], type(double).handle
    double.handle = lambda request: replies.pop() if replies else handle(double, request)
    return double.page(DAY).rows


def first_page(double):
    return json.loads(double.handle(next(double.adapter.settlement_page(DAY, None))).body)


@pytest.mark.parametrize("name", ["stripe", "toss"])
def test_a_damaged_page_is_refused_or_reconciled(world, name):
    double = books(name)
    good = first_page(double)
    world.report(CHARGE.id, currency="KRW")
    world.report(REFUND.id, currency="KRW", kind="refund", amount_minor=1000)
    sizes = []

    @tries(40)
    @given(damaged(good))
    @example(good)
    def pull(page):
        try:
            rows = read(double, reply(200, page))
        except Unanswered:
            return
        sizes.append(len(rows))
        # Both providers write KRW in whole won, so a success's amount must stand in the page as it is.
        for row in rows:
            if row.status is Status.SUCCESS and row.currency == "KRW" and row.amount_minor:
                assert str(row.amount_minor) in json.dumps(page) or "e+" in json.dumps(page)
        reconcile_day(world.core, "van_a", DAY, rows)

    pull()
    assert sizes[0] == 4


@pytest.mark.parametrize("amount", ["1e999990", "1e30", '"NaN"', '"sNaN"', "49.9", "-4990"])
def test_an_impossible_amount_at_toss_fails_the_page(amount):
    double = books("toss")
    body = json.dumps(first_page(double)).replace('"amount": 4990', f'"amount": {amount}')

    with pytest.raises(Unanswered):
        read(double, Reply(200, {}, body.encode()))
