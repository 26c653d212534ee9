"""Operators, who are not always right, who are slow to confirm, and who get in each other's way."""

from payments_worker.domain.decision import Outcome
from payments_worker.domain.model import State
from payments_worker.domain.policy import Mode
from payments_worker.services.operating import operators
from payments_worker.services.work import holds
from payments_worker.store import payments

from .sorts import HOUR, MINUTE, SORTS

# By then, whatever the gateway or we sent in the storm has landed.
_SETTLED_AFTER = 4 * HOUR


class Operators:
    def __init__(self, episode):
        self.episode, self.core, self.random = episode, episode.core, episode.random
        # The providers that are not active.
        self.modes = {}
        # When each provider's holds were released.
        self.releases = {name: [] for name in SORTS}

    def plan(self, story):
        episode, random = self.episode, self.random
        for chance, handler in ((0.06, self.redrive), (0.08, self.preview)):
            if episode.happens(chance):
                episode.later(random.uniform(MINUTE, 16 * MINUTE), handler, story)
        if episode.happens(0.03):
            episode.later(_SETTLED_AFTER, random.choice((self.redrive, self.preview)), story)
        if episode.happens(0.03):
            episode.later(random.uniform(MINUTE, 8 * MINUTE), episode.network.forge, story)

    def switch(self, provider, mode):
        operators.switch_mode(self.core, provider, mode, "oncall", "a drill")
        self.modes[provider] = mode

    def any_mode(self):
        return self.random.choice((Mode.OBSERVE, Mode.PAUSED))

    def release(self, provider):
        """Whoever is paged tries the look-up first, and leaves what was blind time to resume by itself."""
        if all(end < self.episode.seconds - 20 * MINUTE for _, end in self.episode.blind_spells[provider]):
            self.releases[provider].append(self.episode.seconds)
            for hold, count in holds.release(self.core, provider, "oncall", "checked").items():
                self.episode.counts[f"released by an operator: {hold}"] += count

    def redrive(self, stories):
        ids = [each.id for _, each in self._transactions(stories)]
        operators.redrive(self.core, ids + ids, "oncall", "a customer rang")

    def preview(self, stories):
        episode = self.episode
        for story, transaction in self._transactions(stories):
            wait = self.random.choice((0, 0, self.random.uniform(0, 5 * MINUTE)))
            for _ in range(1 + episode.happens(0.3)):
                if state := self._verdict(story, transaction):
                    name = f"operator {len(story.previews)}"
                    story.previews[name] = episode.seconds
                    episode.later(wait, self.confirm, (name, state, transaction.id, transaction.version))

    def confirm(self, previews):
        batches = {}
        for name, state, transaction_id, version in previews:
            batches.setdefault((name, state), {})[transaction_id] = version
        for (name, state), versions in batches.items():
            for each in operators.resolve(
                self.core, versions, state, name, "the desk said so", versions=versions
            ):
                is_stale = each.outcome is Outcome.CONFLICT
                self.episode.counts["resolutions refused as stale" if is_stale else "resolutions"] += 1

    def _verdict(self, story, transaction):
        # Where nobody can ask, nothing could ever show a guess to be wrong.
        if not SORTS[transaction.provider].has_inquiry or self.random.random() < 0.5:
            truth = self.episode.providers[transaction.provider].ledger.status(transaction.id)
            return State(truth) if truth in operators.RESOLUTIONS and not transaction.contested else None
        if transaction.is_open or self.random.random() < 0.2:
            story.resolved_wrongly = True
            return self.random.choice((State.FAILED, *operators.RESOLUTIONS))
        return None

    def _transactions(self, stories):
        known = payments.load(self.core.database, [story.id for story in stories])
        return [
            (story, each) for story in stories if story.id in known for each in known[story.id].transactions
        ]
