"""What merchants, customers, banks and time do to a success at the provider, behind the gateway's back."""

from contextlib import suppress

from payments_worker.sandbox import SandboxError

from .sorts import HEALED_AT, HOUR, MINUTE

# Each is a series of steps. "deny" is a provider that goes back on its word, and says FAILED.
_OF_CHARGES = (
    ("refund",),
    ("refund", "refund"),
    ("refund", "fail_refund"),
    ("bank_return",),
    ("open_dispute",),
    ("open_dispute", "win_dispute"),
    ("open_dispute", "lose_dispute"),
    ("deny",),
)
_SERIES = {"charge": _OF_CHARGES, "transfer": (("bank_return",), ("deny",)), "refund": (("fail_refund",),)}


class Incidents:
    def __init__(self, episode):
        self.episode, self.random = episode, episode.random
        episode.later(HEALED_AT + HOUR, self.last_word, None)

    def plan(self, story):
        if story.kind in _SERIES and self.episode.happens(0.06):
            series = ("expire",) if story.is_hold else self.random.choice(_SERIES[story.kind])
            self.episode.later(self._wait(), self.befall, (story, series))

    def befall(self, plans):
        episode, now = self.episode, self.episode.seconds
        for story, (incident, *rest) in plans:
            approved = [each for each in story.executions(episode.providers) if each.paid_minor]
            if not approved:
                continue
            execution = approved[0]
            provider = episode.providers[(story.sent | story.sent_by_us)[execution.transaction_id]]
            # The ledger refuses what cannot happen, such as a refund of what has already gone back.
            with suppress(SandboxError):
                self._carry_out(provider, execution, incident)
                episode.counts[f"incidents: {incident}"] += 1
                story.incidents.append((execution.transaction_id, incident, now))
                if execution.charge:
                    charge = episode.story_of(execution.charge.transaction_id)
                    charge.incidents.append((execution.charge.transaction_id, incident, now))
                if rest:
                    episode.later(self._wait(), self.befall, (story, rest))

    def last_word(self, _):
        """Callbacks may all have been lost. Nothing else could tell us of an incident or a second run."""
        episode = self.episode
        for story in episode.stories.values():
            for name, provider in (story.sent | story.sent_by_us).items():
                if story.befell(name) or len(episode.providers[provider].ledger.executions(name)) > 1:
                    episode.providers[provider].call_back(name, episode.seconds)

    def _carry_out(self, provider, execution, incident):
        now, name = self.episode.seconds, execution.transaction_id
        if incident != "deny":
            is_part = incident == "refund" and self.random.random() < 0.6
            amount = max(execution.standing_minor // 3, 1) if is_part else None
            provider.befall(
                name, incident, now, amount_minor=amount, provider_reference=execution.provider_reference
            )
        elif execution.returned_minor:
            raise SandboxError("it is too late to deny")
        else:
            provider.ledger.decline(execution, "05", None)
            provider.call_back(name, now)

    def _wait(self):
        return self.random.uniform(MINUTE, self.random.choice((16 * MINUTE, 16 * MINUTE, 10 * HOUR)))
