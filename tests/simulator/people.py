"""Operators, who are not always right, and others who change things at the provider."""

from payments_worker.domain.model import State
from payments_worker.domain.policy import Mode
from payments_worker.services.operating import operators
from payments_worker.store import payments

from .sorts import HOUR, MINUTE, SORTS

# By then, whatever the gateway or we sent in the storm has landed and finished.
_SETTLED_AFTER = 4 * HOUR


class Operators:
    def __init__(self, episode):
        self.episode, self.core, self.random = episode, episode.core, episode.random
        # The providers that are not active.
        self.modes = {}

    def plan(self, story):
        episode, random = self.episode, self.random
        for chance, handler in ((0.06, self.redrive), (0.08, self.resolve), (0.02, self.undo)):
            if episode.happens(chance):
                episode.later(random.uniform(MINUTE, 16 * MINUTE), handler, story)
        if episode.happens(0.03):
            episode.later(_SETTLED_AFTER, random.choice((self.redrive, self.resolve)), story)
        if episode.happens(0.03):
            episode.later(random.uniform(MINUTE, 8 * MINUTE), episode.network.forge, story)

    def switch(self, provider, mode):
        operators.switch_mode(self.core, provider, mode, "oncall", "a drill")
        self.modes[provider] = mode

    def any_mode(self):
        return self.random.choice((Mode.OBSERVE, Mode.PAUSED))

    def redrive(self, stories):
        ids = [each.id for _, each in self._transactions(stories)]
        operators.redrive(self.core, ids + ids, "oncall", "a customer rang")

    def resolve(self, stories):
        chosen = {state: [] for state in operators.RESOLUTIONS}
        for story, transaction in self._transactions(stories):
            # Where nobody can ask, nothing could ever show a guess to be wrong.
            if not SORTS[transaction.provider].has_inquiry or self.random.random() < 0.5:
                truth = self.episode.providers[transaction.provider].ledger.status(transaction.id)
                if truth in chosen and not transaction.contested:
                    chosen[State(truth)].append(transaction.id)
            elif transaction.is_open or self.random.random() < 0.2:
                story.resolved_wrongly = True
                chosen[self.random.choice((State.FAILED, *chosen))].append(transaction.id)
        for state, ids in chosen.items():
            self.episode.counts["resolutions"] += len(ids)
            operators.resolve(self.core, ids, state, "oncall", "the provider's desk said so")

    def undo(self, stories):
        """The merchant voids a charge in the provider's dashboard, or a bank returns the money."""
        now = self.episode.seconds
        for story in stories:
            for transaction_id, name in story.sent.items():
                provider = self.episode.providers[name]
                if provider.ledger.status(transaction_id) == "SUCCESS":
                    execution = provider.ledger.executions(transaction_id)[0]
                    if story.kind == "charge" and self.random.random() < 0.5:
                        provider.ledger.reverse(execution, now)
                    else:
                        provider.ledger.decline(execution, "05", None)
                    story.undone.add(transaction_id)
                    provider.call_back(transaction_id, now)

    def _transactions(self, stories):
        known = payments.load(self.core.database, [story.id for story in stories])
        return [
            (story, each) for story in stories if story.id in known for each in known[story.id].transactions
        ]
