"""Standard Webhooks signatures: on our events, and on providers' callbacks."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache

from standardwebhooks import Webhook, WebhookVerificationError

_webhook = cache(Webhook)


def signed_headers(
    secrets: Iterable[str], message_id: str, timestamp: datetime, body: bytes
) -> dict[str, str]:
    """Sign with every secret, so that the receiver may hold any of them during a rotation."""
    signatures = [_webhook(secret).sign(message_id, timestamp, body) for secret in secrets]
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(timestamp.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


def is_signed(secrets: Iterable[str], headers: Mapping[str, str], body: bytes) -> bool:
    """Whether one of the secrets signed the body, at a time within five minutes of now."""
    for secret in secrets:
        try:
            _webhook(secret).verify(body, dict(headers), json_parse=False)
        except (WebhookVerificationError, UnicodeError):
            continue
        return True
    return False
