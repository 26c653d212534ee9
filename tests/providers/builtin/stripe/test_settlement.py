import time
from datetime import UTC, date, datetime

import pytest

from payments_worker.domain.evidence import Status
from payments_worker.providers.replies import Unanswered
from tests.providers.builtin.stripe_double import (
    CHARGE,
    PAYOUT,
    REFUND,
    StripeDouble,
    others,
)


def test_settlement_gives_every_page_in_the_payments_own_currency(stripe):
    stripe.now = int(datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp())
    intent = stripe.approve(CHARGE)
    stripe.original(REFUND, "refunds", payment_intent=intent["id"])
    stripe.reverse(CHARGE)
    stripe.original(PAYOUT, "payouts")
    stripe.book("stripe_fee", None)
    others(stripe, 120)

    rows = stripe.settlement(date(2027, 1, 2))

    assert len({row.row_id for row in rows}) == len(rows) == 125
    assert [(row.transaction_id, row.status, row.amount_minor, row.currency) for row in rows[120:]] == [
        (PAYOUT.id, Status.PROCESSING, 4990, "EUR"),
        (CHARGE.id, Status.REVERSED, 3990, "EUR"),
        (REFUND.id, Status.SUCCESS, 1000, "EUR"),
        (CHARGE.id, Status.REVERSED, 1000, "EUR"),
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
