"""What lies between us, the providers and the gateway's event endpoint."""

from datetime import UTC, datetime

import msgspec
from requests.structures import CaseInsensitiveDict

from payments_worker.domain.model import TimeoutType
from payments_worker.providers.adapter import BadSignature
from payments_worker.services.inbound import evidence
from payments_worker.services.inbound.callbacks import read_callback
from payments_worker.transport.messages import NoReply, Reply
from payments_worker.transport.webhooks import signed_headers

from ..support import config

_NOTHING = CaseInsensitiveDict()
# Replies that look like outcomes and are none.
_DECOYS = (
    (200, {"transaction_id": "another", "status": "SUCCESS"}),
    (200, {"transaction_id": "another", "status": "FAILED", "code": "05"}),
    (502, {"status": "FAILED", "code": "96"}),
    (401, {"status": "FAILED", "code": "05"}),
    (200, {"status": "UNHEARD_OF"}),
    (404, {}),
)


class Network:
    def __init__(self, episode):
        self.episode = episode
        self.endpoint_down = False

    def serve(self, request):
        """Gives the reply, or the NoReply that takes its place."""
        episode = self.episode
        host, _, path = request.url.removeprefix("http://").partition("/")
        if host == "gateway":
            return self._take_event(msgspec.json.decode(request.body))
        if episode.happens(0.02):
            return NoReply(TimeoutType.CONNECTION, "connection timeout")
        if episode.happens(0.02):
            status, body = episode.random.choice(_DECOYS)
            about = {"transaction_id": path.rpartition("/")[2].replace("%3A", ":")}
            return Reply(status, _NOTHING, msgspec.json.encode(about | body))
        provider = episode.providers[host]
        response = provider.handle(request.method, f"/{path}", request.headers, request.body, episode.seconds)
        if response.dropped or response.delay_seconds > 20:
            return NoReply(TimeoutType.READ, "read timeout")
        return Reply(response.status, CaseInsensitiveDict(response.headers), response.body)

    def collect_callbacks(self):
        episode = self.episode
        for name, provider in episode.providers.items():
            for callback in provider.advance(episode.seconds):
                body = callback.body
                if episode.happens(0.1):
                    body = msgspec.json.encode(msgspec.json.decode(body) | {"amount_minor": None})
                # Each has its own delay, so that a later one can overtake.
                wait = episode.random.uniform(0, 600) * episode.happens(0.1)
                episode.later(wait, self.call_back, (name, body, config.CALLBACK_SECRET))

    def forge(self, stories):
        """A success that never was, under a key that is not the provider's."""
        for story in stories:
            for transaction_id, name in story.sent.items():
                body = {"transaction_id": transaction_id, "status": "SUCCESS", "currency": "EUR"}
                body = msgspec.json.encode(body | {"amount_minor": story.debt.amount_minor})
                self.episode.later(0, self.call_back, (name, body, config.EVENTS_SECRET))

    def call_back(self, callbacks):
        # Signatures are checked against the machine's clock.
        core, signed_at, learned = self.episode.core, datetime.now(UTC), []
        for name, body, secret in callbacks:
            try:
                learned += read_callback(core, name, signed_headers([secret], "m", signed_at, body), body)[0]
            except BadSignature:
                self.episode.counts["forged callbacks refused"] += 1
        evidence.receive(core, learned)

    def _take_event(self, event):
        episode = self.episode
        story = episode.story_of(event["data"]["payment_id"])
        if self.endpoint_down or story.refuses_events or episode.happens(0.04):
            return Reply(500, _NOTHING, b"")
        if story.heard.setdefault(event["sequence"], event["id"]) != event["id"]:
            episode.violate("an event keeps its id", story.id, event["sequence"])
        return (
            NoReply(TimeoutType.READ, "read timeout") if episode.happens(0.02) else Reply(200, _NOTHING, b"")
        )
