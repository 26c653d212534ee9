"""The keys of a Stripe provider."""

from datetime import timedelta

from pydantic import Field

from ...settings.provider import ProviderSettings
from ...settings.values import Duration, PositiveDuration, Secrets, WebAddress


class StripeSettings(ProviderSettings):
    account_keys = ("account",)

    api_key: Secrets = Field(min_length=1)
    base_url: WebAddress = "https://api.stripe.com"
    api_version: str = Field("2026-12-16.endive", pattern=r"^\d{4}-\d\d-\d\d(\.\w+)?$")
    # A connected account to act for.
    account: str | None = Field(None, pattern=r"^acct_\w+$")
    # The metadata key that holds our reference.
    reference_key: str = Field("transaction_id", pattern=r"^[A-Za-z0-9_-]{1,40}$")
    # How many pages of 100 one inquiry may read before it gives no answer.
    list_pages_max: int = Field(10, ge=1, le=100)
    read_timeout: PositiveDuration = timedelta(seconds=30)
    # An operation is about three requests, and the gateway needs most of the account's 100 a second.
    rate_limit: str | None = "10/s"
    not_found_after: Duration = timedelta(minutes=7)
    # Stripe promises 24 hours.
    idempotency_window: PositiveDuration | None = timedelta(hours=23)
