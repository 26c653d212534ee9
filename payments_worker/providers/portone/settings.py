"""The keys of a PortOne provider."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from pydantic import Field

from ...settings.events import WebhookSecrets
from ...settings.provider import ProviderSettings
from ...settings.values import Duration, PositiveDuration, Secrets, WebAddress


class PortOneSettings(ProviderSettings):
    account_keys = ("store_id",)

    api_key: Secrets = Field(min_length=1)
    base_url: WebAddress = "https://api.portone.io"
    callback_secret: WebhookSecrets = ()
    store_id: str | None = None
    # Test and live channels share one API secret, and a customer's browser can pick the channel.
    accept_test_channels: bool = False
    timezone: ZoneInfo = ZoneInfo("Asia/Seoul")
    read_timeout: PositiveDuration = timedelta(seconds=65)
    rate_limit: str | None = "20/s"
    not_found_after: Duration = timedelta(minutes=7)
    # PortOne promises three hours.
    idempotency_window: PositiveDuration | None = timedelta(hours=2)
