"""The gateway and its customers. Each handler takes a batch, and is called again if its process is killed."""

from datetime import UTC, datetime
from typing import NamedTuple

from payments_worker.domain.commands import Cancel
from payments_worker.domain.decision import Outcome
from payments_worker.runtime.redis_link import RedisUnavailable
from payments_worker.sandbox import Seed
from payments_worker.sandbox.replies import describe
from payments_worker.services.forms import AttemptForm, EvidenceForm
from payments_worker.services.inbound import checkout, evidence, intake
from payments_worker.services.writing.apply import apply

from .sorts import HOUR, MINUTE, SORTS
from .story import Story

ARRIVALS_SECONDS = 4 * MINUTE


class Sending(NamedTuple):
    story: Story
    transaction_id: str
    provider: str
    answered: bool = False
    through_gate: bool = False
    stalled: bool = False


class Gateway:
    def __init__(self, episode):
        self.episode, self.core, self.random = episode, episode.core, episode.random
        self.lock_owners = set()

    def plan(self, payment_id):
        episode, random = self.episode, self.random
        kind = random.choices(("charge", "transfer", "refund"), episode.mix.kinds)[0]
        story = Story(
            payment_id,
            kind,
            amount_minor=random.randrange(100, 100_000),
            renewal=kind == "charge" and random.random() < 0.1,
            stores_request=random.random() < 0.75,
            has_alternates=random.random() < 0.6,
            refuses_events=episode.happens(0.002),
        )
        start = random.uniform(0, ARRIVALS_SECONDS)
        if story.renewal or random.random() < 0.65:
            episode.later(start, self.send, Sending(story, f"{story.id}:first", self._any_provider()))
        else:
            episode.later(start, self.ask_gate, (story, "key 0", "card"))
        for number in range(1, 4):
            if random.random() < 0.15:
                method = random.choice(("card", "card", "another card"))
                episode.later(
                    start + random.uniform(30, 900), self.ask_gate, (story, f"key {number}", method)
                )
        if episode.happens(0.08):
            second = Sending(story, f"{story.id}:own", self._any_provider(), random.random() < 0.5)
            episode.later(start + random.uniform(0, 600), self.send, second)
        if episode.happens(0.08):
            episode.later(start + random.uniform(0, random.choice((90, 900))), self.cancel, story)
        if episode.happens(0.05):
            episode.later(start + random.uniform(0, 90), self.hold_lock, f"{story.id}:first")
        return story

    def ask_gate(self, asks):
        commands = []
        for story, key, method in asks:
            provider = self._any_provider()
            form = AttemptForm(**self._fields(story, provider, method) | {"provider": provider})
            commands.append(checkout.attempt_of(self.core, story.id, form, key))
        changes = checkout.ask(self.core, commands)
        for (story, _, _), change in zip(asks, changes, strict=True):
            if change.outcome is Outcome.APPLIED and not self.episode.happens(0.04):
                attempt, stalls = change.transaction, self.episode.happens(0.1)
                sending = Sending(
                    story, attempt.id, attempt.provider, self.random.random() < 0.4, True, stalls
                )
                self.episode.later(self.random.uniform(3 * MINUTE, 5 * MINUTE) * stalls, self.send, sending)

    def send(self, sendings):
        for sending in sendings:
            self._send(*sending)

    def report(self, reports):
        for receipt in intake.report_timeouts(self.core, reports):
            if receipt.verdict not in ("accepted", "repeated"):
                self.episode.violate("a report is always recorded", receipt.transaction_id, receipt.detail)

    def tell(self, bodies):
        forms = map(EvidenceForm.model_validate, bodies)
        evidence.receive(self.core, [checkout.gateway_evidence(self.core, form) for form in forms])

    def cancel(self, stories):
        apply(self.core, [Cancel(story.id) for story in stories])
        for story in stories:
            story.cancelled_at = self.episode.seconds

    def hold_lock(self, transaction_ids):
        try:
            self.lock_owners.add(self.core.locks.acquire(transaction_ids, 90).owner)
        except RedisUnavailable:
            return

    def _send(self, story, transaction_id, name, answered, through_gate, stalled):
        episode, random, now = self.episode, self.random, self.episode.seconds
        provider, sort = episode.providers[name], SORTS[name]
        story.sent[transaction_id] = name
        fate = "arrives" if answered else random.choices(_FATES, (50, 20 * episode.roughness, 20, 10))[0]
        if fate in ("arrives", "late"):
            at = now + random.uniform(0, sort.delay_seconds) * (fate == "late")
            provider.seed([Seed(transaction_id, story.amount_minor, "EUR", story.kind, at=at)], now)
        if answered:
            body = describe(provider.ledger.executions(transaction_id)[-1])
            episode.later(0, self.tell, body | {"provider": name, "payment_id": story.id, "kind": story.kind})
            return
        if through_gate and not stalled and episode.happens(0.1):
            return
        report = self._fields(story, name, None if through_gate else "card") | {
            "transaction_id": transaction_id,
            "payment_id": story.id,
            "provider": name,
            "idempotency_key": transaction_id,
            "timeout_type": "connection" if fate == "never left" else "read",
            "sent_at": datetime.fromtimestamp(now, UTC).isoformat(),
        }
        wait = 0 if fate == "never left" else 20
        if not stalled and episode.happens(0.06):
            wait = random.choice((2 * MINUTE, 7 * MINUTE, 12 * MINUTE, 50 * HOUR))
        for _ in range(1 + episode.happens(0.1)):
            episode.later(wait, self.report, report)
            wait += random.choice((0, 60))

    def _fields(self, story, provider, method):
        fields = {"kind": story.kind, "amount_minor": story.amount_minor, "currency": "EUR"}
        if method:
            fields["method_fingerprint"] = f"{method} of {story.id}"
        if story.stores_request or story.renewal:
            fields |= {"request": story.request(provider), "renewal": story.renewal}
        if story.has_alternates:
            fallback = SORTS[provider].fallback
            names = (fallback, SORTS[fallback].fallback)
            fields["alternate_requests"] = {name: story.request(name) for name in names}
        return fields

    def _any_provider(self):
        return self.random.choices(list(SORTS), self.episode.mix.providers)[0]


_FATES = ("arrives", "late", "lost", "never left")
