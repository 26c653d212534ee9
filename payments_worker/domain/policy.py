"""What the rules need to know about providers and the world, as plain values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from .model import Origin, Queue, Transaction
from .monitoring.breaker import Breaker
from .timeouts import Growth

# How often work that waits for a mode or a key to change looks again.
POLL = timedelta(seconds=30)


class Mode(StrEnum):
    ACTIVE = "active"
    OBSERVE = "observe"
    PAUSED = "paused"


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderPolicy:
    mode: Mode
    inquiry_delays: tuple[timedelta, ...]
    focus_after: timedelta
    focused_delays: tuple[timedelta, ...]
    recheck_delays: tuple[timedelta, ...]
    connect_timeout: timedelta
    read_timeout: timedelta
    # The longest that one operation may take, before any doubling.
    call_deadline: timedelta
    not_found_after: timedelta
    not_found_is_final: bool
    lookup_horizon: timedelta
    pending_within: timedelta
    idempotency_window: timedelta | None
    keys_expire_at_midnight_in: ZoneInfo | None
    resend_after: timedelta
    resend_limit: int
    resend_within: timedelta
    reverse_late_success: bool
    give_up_within: timedelta | None
    compensate_with: tuple[str, ...]
    has_inquiry: bool
    has_reversal: bool
    legal_reference: re.Pattern[str]
    legal_key: re.Pattern[str]
    # The keys of `lookup` that name no one attempt, and those of them that choose an account.
    shared_lookup_keys: tuple[str, ...]
    account_lookup_keys: tuple[str, ...]
    # What its calls lack to tell a new attempt of ours from the one before, if anything.
    new_attempts_lack: str | None
    # The provider's part of new attempts, relative to the others, is its weight times its health.
    weight: float
    # From 0, when it should get no traffic, to 1.
    health: float = 1.0
    breaker: Breaker | None = None
    # `call_deadline` allows for the most that this can add.
    growth: Growth | None = None
    # Where each merchant has its own account: why this one has none that can be used, if it has not.
    why_no_account: Callable[[str | None], str | None] | None = None

    def serves(self, merchant_id: str | None) -> bool:
        return not (self.why_no_account and self.why_no_account(merchant_id))

    def read_timeout_of(self, transaction: Transaction) -> timedelta:
        return self.read_timeout + self.growth.of(transaction) if self.growth else self.read_timeout

    def account_of(self, transaction: Transaction) -> str:
        """Tells apart the provider's accounts, each of which has its own look-up."""
        merchant = [transaction.merchant_id or ""] if self.why_no_account else []
        lookup = transaction.lookup or {}
        return "/".join([*merchant, *(lookup.get(key, "") for key in self.account_lookup_keys)]).strip("/")

    def is_forgotten(self, transaction: Transaction, at: datetime) -> bool:
        """By then, the provider's "not found" says nothing about it."""
        return at >= transaction.sent_at + self.lookup_horizon

    def key_expires_at(self, transaction: Transaction) -> datetime | None:
        if self.idempotency_window is None:
            return None
        expires_at = transaction.sent_at + self.idempotency_window
        if zone := self.keys_expire_at_midnight_in:
            next_day = transaction.sent_at.astimezone(zone).date() + timedelta(days=1)
            return min(expires_at, datetime.combine(next_day, time(), zone).astimezone(expires_at.tzinfo))
        return expires_at


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    providers: Mapping[str, ProviderPolicy]
    # For a provider that has left the configuration: its transactions still escalate.
    retired: ProviderPolicy
    attempt_budget: int
    renewal_delays: tuple[timedelta, ...]
    # By how many seconds a merchant's renewals are put off.
    merchant_delay_seconds: Callable[[str], int]
    method_limit_per_day: int
    method_limit_per_30_days: int

    def of(self, transaction: Transaction) -> ProviderPolicy:
        return self.providers.get(transaction.provider, self.retired)


@dataclass(frozen=True, slots=True)
class MethodUse:
    """How one merchant's attempts on one payment method have gone, over all payments."""

    transactions: int = 0
    declined_hard: bool = False
    retry_not_before: datetime | None = None
    # When each failed or still unknown attempt of the last 30 days was sent, oldest first.
    unpaid_at: list[datetime] = field(default_factory=list)


# A merchant id (or "") and a method fingerprint.
Method = tuple[str, str]


# Focused work and compensations are last chances, so they wait this many times as long.
LAST_CHANCE_FACTOR = 2


def timeout_factor(transaction: Transaction) -> int:
    """For a call that moves money."""
    return LAST_CHANCE_FACTOR if transaction.focused or transaction.origin is Origin.COMPENSATION else 1


def inquiry_timeout_factor(queue: Queue) -> int:
    """By queue, because one lease covers a batch, and is taken before its transactions are read."""
    return LAST_CHANCE_FACTOR if queue is Queue.FOCUSED else 1
