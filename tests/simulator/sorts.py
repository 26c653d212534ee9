"""One provider of each sort: what we are told about it, and how it really behaves."""

from dataclasses import dataclass
from typing import NamedTuple

from payments_worker.providers.http.mapping import HttpSettings
from payments_worker.providers.http.reference import reference_calls

from ..support import config

MINUTE, HOUR, DAY = 60, 3600, 86400
# With these, transit delay plus look-up lag stay under not_found_after.
PROMPT_SECONDS = 200
# Above the default: ticks draw out a not-found and its control, and no compensation would follow one.
RESEND_WITHIN = 16 * MINUTE
HEALED_AT = 30 * HOUR


@dataclass(frozen=True)
class Sort:
    fallback: str
    key_seconds: int = DAY
    has_inquiry: bool = True
    signs: bool = True
    not_found_is_final: bool = False
    reverses_late: bool = False
    gives_up: bool = False
    # Its reversal can name one of several executions.
    separate: bool = False
    # Its inquiry is by a key of the report's `lookup`.
    by_lookup: bool = False
    resend_limit: int = 1
    horizon_seconds: int = 7 * DAY
    # The longest that a request is on its way, and the longest that it then stays hidden from inquiries.
    delay_seconds: int = PROMPT_SECONDS

    def settings(self, name):
        settings = config.provider(
            f"http://{name}",
            compensate_with=[self.fallback],
            has_inquiry=self.has_inquiry,
            not_found_is_final=self.not_found_is_final,
            late_success="reverse" if self.reverses_late else "accept",
            separate_references=self.separate,
            resend_limit=self.resend_limit,
            resend_within=f"{RESEND_WITHIN}s",
            lookup_horizon=f"{self.horizon_seconds}s",
        )
        if self.key_seconds:
            settings["idempotency_window"] = f"{self.key_seconds}s"
        if self.gives_up:
            settings["give_up_within"] = "1h"
        if self.by_lookup:
            calls = reference_calls(HttpSettings.model_construct())
            settings |= {name: call.model_dump(exclude_unset=True) for name, call in calls.items()}
            settings["inquiry"]["path"] = "/transactions/{lookup.reference}"
        if not self.signs:
            settings |= {"callback": {"signed": False}, "callback_secret": []}
        return settings

    def behaviour(self, seed):
        return {
            "seed": seed,
            "key_lifetime_seconds": self.key_seconds,
            "inquiry": self.has_inquiry,
            "lookup_horizon_seconds": self.horizon_seconds,
            "reversal_deadline_seconds": HOUR if self.gives_up else None,
            "retry_after_seconds": 30,
            "callback_url": "http://payments-worker",
            "callback_secret": config.CALLBACK_SECRET,
        }

    def faults(self, roughness):
        return {name: rate * roughness for name, rate in _RATES.items()} | {
            "decline": 0.2,
            "decline_codes": ("05", "51", "91", "96", "54", "43"),
            "late_seconds": self.delay_seconds,
            "lookup_lag_seconds": self.delay_seconds,
            "processing_seconds": 12 * MINUTE,
            "callback_late_seconds": 15 * MINUTE,
        }


_RATES = {
    "processing": 0.08,
    "lagging_lookup": 0.15,
    "wrong_amount": 0.005,
    "partial_approval": 0.005,
    "approved_twice": 0.01,
    "refused_first": 0.02,
    "callback_late": 0.25,
    "callback_doubled": 0.1,
    "callback_missing": 0.4,
    "reply_lost": 0.1,
    "slow": 0.04,
    "never_received": 0.1,
    "lands_late": 0.1,
    "error": 0.03,
    "error_after": 0.03,
    "garbage": 0.02,
    "inquiry_lost": 0.03,
    "inquiry_error": 0.03,
    "inquiry_garbage": 0.01,
    "inquiry_html": 0.02,
    "reversal_lost": 0.1,
    "reversal_never_received": 0.1,
    "reversal_refused": 0.03,
}

SORTS = {
    "plain": Sort("final", delay_seconds=20 * MINUTE),
    "final": Sort("short_keys", not_found_is_final=True, separate=True),
    "short_keys": Sort("no_keys", key_seconds=10 * MINUTE, resend_limit=3, not_found_is_final=True),
    "no_keys": Sort("plain", key_seconds=0, signs=False, horizon_seconds=2 * DAY, delay_seconds=15 * MINUTE),
    "no_inquiry": Sort("final", has_inquiry=False, resend_limit=2),
    "strict": Sort("gives_up", key_seconds=0, reverses_late=True, delay_seconds=15 * MINUTE),
    "gives_up": Sort("plain", key_seconds=0, gives_up=True, delay_seconds=12 * MINUTE),
    "by_lookup": Sort("plain", by_lookup=True),
}


class Mix(NamedTuple):
    """The traffic, all of which is in some trouble, and how often things go wrong on top of that."""

    # Scales the rate of every fault.
    roughness: float
    # Weights of charges, transfers and refunds; and of SORTS.
    kinds: tuple[int, ...]
    providers: tuple[int, ...]
    # The part of payments that may end with an open case.
    cases_max: float


MIXES = {
    # Far worse than any real day, so that rare faults meet each other.
    "harsh": Mix(1, (70, 22, 8), (1,) * len(SORTS), cases_max=0.2),
    # Mostly charges, and nine in ten at providers that keep keys and answer inquiries.
    "ordinary": Mix(0.05, (94, 4, 2), (45, 45, 2, 2, 2, 2, 1, 1), cases_max=0.03),
}
