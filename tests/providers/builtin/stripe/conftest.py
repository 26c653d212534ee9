import pytest

from tests.providers.builtin.stripe_double import CHARGE, StripeDouble


@pytest.fixture
def stripe():
    double = StripeDouble()
    double.now = int(CHARGE.sent_at.timestamp())
    return double
