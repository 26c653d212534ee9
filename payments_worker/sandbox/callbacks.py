"""The callbacks that the provider owes, signed per Standard Webhooks."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from standardwebhooks import Webhook

from payments_worker.sandbox.ledger import Execution
from payments_worker.sandbox.options import Settings, Status
from payments_worker.sandbox.replies import describe
from payments_worker.sandbox.timeline import Timeline


class Callback(Struct, frozen=True):
    """One POST to make. The body is fixed when the status changes, so a late one may be stale."""

    id: str
    transaction_id: str
    status: Status
    body: bytes
    tries_made: int = 0
    url: str = ""
    headers: dict[str, str] = {}
    account: str | None = None


class Outbox:
    def __init__(self, account: str | None) -> None:
        self._account = account
        self._waiting: Timeline[Callback] = Timeline()

    def add(self, execution: Execution, at: float) -> None:
        message_id = f"msg_{execution.provider_reference}_{execution.revision}"
        body = msgspec.json.encode(describe(execution))
        callback = Callback(
            message_id, execution.transaction_id, execution.status, body, account=self._account
        )
        self._waiting.add(at, callback)

    def retry(self, callback: Callback, settings: Settings, now: float) -> None:
        if callback.tries_made < len(settings.callback_retry_seconds):
            again = msgspec.structs.replace(callback, tries_made=callback.tries_made + 1)
            self._waiting.add(now + settings.callback_retry_seconds[callback.tries_made], again)

    def next_due(self) -> float | None:
        return self._waiting.next_due()

    def take_due(self, settings: Settings, now: float) -> list[Callback]:
        due = [callback for _, callback in self._waiting.pop_due(now)]
        if not (settings.callback_url and settings.callback_secret):
            return []
        return [
            _addressed(callback, settings.callback_url, settings.callback_secret, now) for callback in due
        ]


def _addressed(callback: Callback, url: str, secret: str, now: float) -> Callback:
    sent_at = datetime.fromtimestamp(int(now), UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": callback.id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": Webhook(secret).sign(callback.id, sent_at, callback.body.decode()),
    }
    return msgspec.structs.replace(callback, url=url, headers=headers)
