"""Stripe, API v1: PaymentIntents, refunds and payouts."""

from .adapter import StripeAdapter
from .settings import StripeSettings

__all__ = ["StripeAdapter", "StripeSettings"]
