"""The gateway and its customers. Each handler takes a batch, and is called again if its process is killed."""

from datetime import UTC, datetime
from typing import NamedTuple

from payments_worker.domain.commands import Cancel
from payments_worker.domain.decision import Outcome
from payments_worker.runtime.redis_link import RedisUnavailable
from payments_worker.sandbox import Script, Seed
from payments_worker.sandbox.replies import describe
from payments_worker.services.forms import AttemptForm, EvidenceForm
from payments_worker.services.inbound import checkout, evidence, intake
from payments_worker.services.writing.apply import apply

from .sorts import HOUR, MINUTE, SORTS
from .story import Debt, Story

ARRIVALS_SECONDS = 4 * MINUTE


class Sending(NamedTuple):
    story: Story
    transaction_id: str
    provider: str
    answered: bool = False
    through_gate: bool = False
    stalled: bool = False


class Ask(NamedTuple):
    story: Story
    key: str
    method: str
    provider: str
    is_replay: bool = False


class Gateway:
    def __init__(self, episode):
        self.episode, self.core, self.random = episode, episode.core, episode.random
        self.lock_owners = set()

    def plan(self, payment_id):
        episode, random = self.episode, self.random
        kind = random.choices(("charge", "transfer", "refund"), episode.mix.kinds)[0]
        names = (f"shop {random.randrange(3)}", f"order of {payment_id}")
        story = Story(
            payment_id,
            kind,
            Debt(
                random.randrange(100, 100_000), *(each if random.random() < 0.7 else None for each in names)
            ),
            renewal=kind == "charge" and random.random() < 0.1,
            stores_request=random.random() < 0.75,
            has_alternates=random.random() < 0.6,
            is_hold=kind == "charge" and random.random() < 0.15,
            key=random.choice(("unstated", "none")) if episode.happens(0.15) else "stated",
            refuses_events=episode.happens(0.002),
        )
        start = random.uniform(0, ARRIVALS_SECONDS)
        if kind == "refund":
            # Of a charge that is older than anything here.
            episode.later(start, self.send, Sending(story, story.id, self._any_provider(story)))
            return story
        if kind == "charge" and episode.happens(0.04):
            self._plan_shared_id(story, start)
            return story
        if story.renewal or random.random() < 0.65:
            episode.later(start, self.send, Sending(story, f"{story.id}:first", self._any_provider(story)))
        else:
            episode.later(start, self.ask_gate, Ask(story, "key 0", "card", self._any_provider()))
        for number in range(1, 4):
            if random.random() < 0.15:
                method = random.choice(("card", "card", "another card"))
                ask = Ask(story, f"key {number}", method, self._any_provider())
                episode.later(start + random.uniform(30, 900), self.ask_gate, ask)
        if episode.happens(0.08):
            second = Sending(story, f"{story.id}:own", self._any_provider(story), random.random() < 0.5)
            episode.later(start + random.uniform(0, 600), self.send, second)
        elif kind == "charge" and episode.happens(0.04):
            # One bug charges many customers again, all through one provider: what the brake is for.
            episode.later(start + 2 * MINUTE, self.send, Sending(story, f"{story.id}:own", "plain", True))
        if episode.happens(0.08):
            episode.later(start + random.uniform(0, random.choice((90, 900))), self.cancel, story)
        if episode.happens(0.05):
            episode.later(start + random.uniform(0, 90), self.hold_lock, f"{story.id}:first")
        if kind == "charge":
            self._plan_operations(story, start)
        return story

    def _plan_shared_id(self, story, start):
        """Other customers' orders come under its id, each told apart by only one thing."""
        story.renewal, story.debt = False, Debt(story.debt.amount_minor, "shop", "order")
        for number in range(3):
            field = self.random.choice(Debt._fields)
            other = story.debt.amount_minor + 10 * number if field == "amount_minor" else f"another {number}"
            debt = story.debt._replace(**{field: other}) if number else story.debt
            sending = Sending(story, f"{story.id}:sale{number}", self._any_provider(story))
            story.debts[sending.transaction_id] = debt
            self.episode.later(start + self.random.uniform(0, 120), self.send, sending)

    def _plan_operations(self, story, start):
        random = self.random
        if story.is_hold:
            kinds = random.choice((["capture"], ["capture"], ["capture", "refund"], ["void"], []))
        else:
            kinds = ["refund"] * random.choice((1, 2, 2)) if random.random() < 0.12 else []
        for kind in kinds:
            start += random.uniform(0, 5 * MINUTE)
            self.episode.later(start, self.operate, (story, kind))

    def operate(self, plans):
        """The gateway has heard of the success, if need be from the provider before we have."""
        episode, random = self.episode, self.random
        for story, kind in plans:
            paid = (each for each in story.executions(episode.providers) if each.status == "SUCCESS")
            if charge := next(paid, None):
                # Two halves are alike in all but their ids, as a duplicate would be.
                amount = charge.amount_minor // (1 if kind == "void" else random.choice((1, 2, 2)))
                operation = Story(
                    f"{story.id}-{kind}{len(story.operations)}",
                    kind,
                    story.debt._replace(amount_minor=amount),
                    stores_request=story.stores_request,
                    has_alternates=story.has_alternates,
                    key=story.key,
                    original=charge.transaction_id,
                    is_reported=random.random() < 0.8,
                )
                story.operations.append(operation)
                episode.add_story(operation)
                provider = (story.sent | story.sent_by_us)[charge.transaction_id]
                self._send(Sending(operation, operation.id, provider, answered=not operation.is_reported))
                if not operation.is_reported:
                    story.incidents.append((charge.transaction_id, kind, episode.seconds))

    def ask_gate(self, asks):
        episode, commands = self.episode, []
        for ask in asks:
            form = AttemptForm(**self._fields(ask.story, ask.provider, ask.method))
            commands.append(checkout.attempt_of(self.core, ask.story.id, form, ask.key))
        for ask, change in zip(asks, checkout.ask(self.core, commands), strict=True):
            attempt = change.transaction
            if ask.is_replay:
                self._judge_replay(change)
            elif change.outcome is Outcome.APPLIED and not episode.happens(0.04):
                stalls, answered = episode.happens(0.1), self.random.random() < 0.4
                ask.story.keys[attempt.id] = attempt.idempotency_key
                sending = Sending(ask.story, attempt.id, attempt.provider, answered, True, stalls)
                episode.later(self.random.uniform(3 * MINUTE, 5 * MINUTE) * stalls, self.send, sending)
                if episode.happens(0.2):
                    episode.later(self.random.uniform(0, 900), self.ask_gate, ask._replace(is_replay=True))

    def _judge_replay(self, change):
        """As the API reads it, anything but a conflict means "send"."""
        self.episode.counts["gate keys replayed"] += 1
        if change.transaction and change.outcome is not Outcome.CONFLICT:
            payment = change.decision.payment
            if payment.cancelled_at or any(each.stands for each in payment.others(change.transaction)):
                self.episode.violate("an old key does not open the gate", change.transaction.id)

    def send(self, sendings):
        for sending in sendings:
            self._send(sending)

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

    def _send(self, sending):
        story, transaction_id, name, answered, through_gate, stalled = sending
        episode, random, now = self.episode, self.random, self.episode.seconds
        provider, sort, debt = (
            episode.providers[name],
            SORTS[name],
            story.debts.get(transaction_id, story.debt),
        )
        story.sent[transaction_id] = name
        # With no key sent, the provider knows it by one that nobody will send again.
        key = story.keys.setdefault(transaction_id, f"{story.key}-key-of-{transaction_id}")
        if not answered and episode.happens(0.02):
            provider.script(transaction_id, Script(processing_seconds=random.uniform(HOUR, 40 * HOUR)))
        fate = "arrives" if answered else random.choices(_FATES, (50, 20 * episode.roughness, 20, 10))[0]
        if fate in ("arrives", "late"):
            at = now + random.uniform(0, sort.delay_seconds) * (fate == "late")
            order = (transaction_id, debt.amount_minor, "EUR", story.kind, story.original, not story.is_hold)
            provider.seed([Seed(*order, idempotency_key=key, at=at)], now)
        # An operation may come under the id of its charge's payment.
        payment_id = story.id
        if story.original and random.random() < 0.6:
            payment_id = episode.story_of(story.original).id
        if answered:
            body = describe(provider.ledger.executions(transaction_id)[-1])
            episode.later(0, self.tell, body | {"provider": name, "payment_id": payment_id})
            return
        if through_gate and not stalled and episode.happens(0.1):
            return
        report = self._fields(story, name, None if through_gate else "card") | {
            **debt._asdict(),
            "transaction_id": transaction_id,
            "payment_id": payment_id,
            "idempotency_key": key if through_gate or story.key == "stated" else None,
            "lookup": {"reference": transaction_id},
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
        fields = {"provider": provider, "kind": story.kind, "currency": "EUR", **story.debt._asdict()}
        fields["original_transaction_id"] = story.original
        if method:
            fields["method_fingerprint"] = f"{method} of {story.id}"
        if story.stores_request or story.renewal:
            fields |= {"request": story.request(provider), "renewal": story.renewal}
        if story.has_alternates:
            fallback = SORTS[provider].fallback
            names = (fallback, SORTS[fallback].fallback)
            fields["alternate_requests"] = {name: story.request(name) for name in names}
        return fields

    def _any_provider(self, reported=None):
        """An attempt that we open has no `lookup`, so only a reported one can go where that is needed."""
        name = self.random.choices(list(SORTS), self.episode.mix.providers)[0]
        return SORTS[name].fallback if SORTS[name].by_lookup and (not reported or reported.renewal) else name


_FATES = ("arrives", "late", "lost", "never left")
