"""The keys of an Adyen provider."""

import re
from datetime import timedelta
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from ...settings.provider import ProviderSettings
from ...settings.values import PositiveDuration, Secrets, reveal


class AdyenSettings(ProviderSettings):
    """There is no default `base_url`: the live one is particular to each company account."""

    account_keys = ("merchant_account",)

    api_key: Secrets = Field(min_length=1)
    merchant_account: str = Field(min_length=1)
    # Required, because webhooks are the only way to learn of a reversal or a refund.
    callback_secret: Secrets = Field(min_length=1)
    # The merchant account's capture delay, which neither a reply nor a webhook mentions.
    capture: Literal["immediate", "later"] | None = None
    read_timeout: PositiveDuration = timedelta(seconds=60)
    rate_limit: str | None = "20/s"
    # Adyen promises seven days.
    idempotency_window: PositiveDuration | None = timedelta(days=6)

    @field_validator("callback_secret")
    @classmethod
    def _is_hexadecimal(cls, secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if not all(re.fullmatch(r"([0-9A-Fa-f]{2})+", secret) for secret in reveal(secrets)):
            raise ValueError("write the webhook's HMAC key in hexadecimal, as the Customer Area shows it")
        return secrets

    @property
    def captured(self) -> bool | None:
        return None if self.capture is None else self.capture == "immediate"
