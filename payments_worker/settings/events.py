"""Where events are pushed."""

import base64
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from .connection import Connection
from .schedule import Delays
from .values import PositiveDuration, Secrets, WebAddress, durations, reveal


def _are_webhook_secrets(secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    for secret in reveal(secrets):
        try:
            key = base64.b64decode(secret.removeprefix("whsec_").rstrip("=") + "==")
        except ValueError:
            key = b""
        if not key:
            raise ValueError('write "whsec_" and then the key in base64')
    return secrets


# Secrets of the Standard Webhooks scheme.
WebhookSecrets = Annotated[Secrets, AfterValidator(_are_webhook_secrets)]


class Events(Connection):
    url: WebAddress | None = None
    secret: WebhookSecrets = ()
    read_timeout: PositiveDuration = timedelta(seconds=10)
    retry_delays: Annotated[Delays, Field(min_length=1)] = durations(
        "1s", "2s", "5s", "15s", "30s", "1m", "2m", "5m", "15m"
    )
    retry_for: PositiveDuration = timedelta(days=3)

    @model_validator(mode="after")
    def _is_signed(self) -> Self:
        if self.url and not self.secret:
            raise ValueError("url needs secret, so that the gateway can tell our events from forged ones")
        return self
