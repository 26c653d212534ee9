"""The policy that decisions are made under: the configuration, and what has changed since start-up."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from ..client.spread import merchant_delay_seconds
from ..domain.monitoring.breaker import Breaker
from ..domain.policy import Mode, Policy, ProviderPolicy
from ..domain.timeouts import Chain, Growth, Peak, adapt, peak_factor
from ..providers.adapter import Adapter
from ..settings import Settings
from ..settings.provider import ProviderSettings
from ..store import continuity, health
from ..store.database import Database
from .accounts import Accounts

FRESH_FOR = timedelta(seconds=0.5)


class Policies:
    def __init__(
        self, settings: Settings, adapters: Mapping[str, Adapter], database: Database, accounts: Accounts
    ) -> None:
        self._accounts = accounts
        self._settings, self._adapters, self._database = settings, adapters, database
        retired = ProviderSettings(
            base_url="https://retired.invalid", mode=Mode.PAUSED, schedule=settings.schedule
        )
        self.configured = Policy(
            providers={name: self._configured(name, adapter) for name, adapter in adapters.items()},
            retired=_provider_policy(Adapter(retired)),
            attempt_budget=settings.attempts.budget,
            renewal_delays=settings.renewals.delays,
            merchant_delay_seconds=merchant_delay_seconds,
            method_limit_per_day=settings.renewals.method_limit_per_day,
            method_limit_per_30_days=settings.renewals.method_limit_per_30_days,
        )
        self._latest: tuple[datetime, Policy] | None = None

    def current(self, now: datetime) -> Policy:
        latest = self._latest
        return latest[1] if latest and abs(now - latest[0]) < FRESH_FOR else self.refresh(now)

    def refresh(self, now: datetime) -> Policy:
        states = health.read_all(self._database)
        self._accounts.refresh()
        providers = {
            name: self._current_policy(name, states.get(name, health.ProviderState()), now)
            for name in self.configured.providers
        }
        if continuity.restored_at(self._database):
            active = (name for name, each in providers.items() if each.mode is Mode.ACTIVE)
            providers |= {name: replace(providers[name], mode=Mode.OBSERVE) for name in active}
        policy = replace(self.configured, providers=providers)
        self._latest = (now, policy)
        return policy

    def _configured(self, name: str, adapter: Adapter) -> ProviderPolicy:
        why_no_account = partial(self._accounts.lack, name) if adapter.settings.per_merchant else None
        return replace(_provider_policy(adapter), why_no_account=why_no_account)

    def _current_policy(self, name: str, state: health.ProviderState, now: datetime) -> ProviderPolicy:
        policy, adapter, breaker = self.configured.providers[name], self._adapters[name], None
        if state.opened_at and state.closes_at and self._settings.breaker.enabled:
            breaker = Breaker(state.opened_at, state.closes_at, self._settings.breaker.ramp)
        chain = chain_of(self._settings, adapter.settings)
        read_timeout = _read_timeout(adapter.settings, chain, state.answer_p99_seconds, now)
        growth = _growth(adapter.settings, chain.read_max(policy.connect_timeout) - read_timeout)
        longest = policy.connect_timeout + read_timeout + (growth.most if growth else timedelta())
        return replace(
            policy,
            mode=state.mode or policy.mode,
            health=state.health,
            breaker=breaker,
            read_timeout=read_timeout,
            growth=growth,
            call_deadline=longest * adapter.requests_per_operation,
        )


def new_attempts_lack(adapter: Adapter) -> str | None:
    """Rule 19: what its calls need about an attempt of ours, and could take only from the one before."""
    shared = (*adapter.shared_lookup_keys, *adapter.account_lookup_keys)
    return adapter.new_attempts_lack or next(
        (f"lookup.{key}" for key in adapter.lookup_keys if key not in shared), None
    )


def chain_of(settings: Settings, provider: ProviderSettings) -> Chain:
    return Chain(
        **dict(settings.timeout_chain) | {name: wait for name, wait in provider.timeout_chain if wait}
    )


def _read_timeout(
    settings: ProviderSettings, chain: Chain, p99_seconds: float | None, now: datetime
) -> timedelta:
    timeouts = settings.timeouts
    peaks = [Peak(each.start, each.end, each.factor) for each in timeouts.peaks]
    planned = settings.read_timeout * peak_factor(peaks, now.astimezone(settings.timezone).time())
    adapted = adapt(planned, p99_seconds, timeouts.measured_factor_max)
    return chain.bound(adapted, settings.connect_timeout)


def _growth(settings: ProviderSettings, room: timedelta) -> Growth | None:
    timeouts = settings.timeouts
    if not (timeouts.per_amount_step or timeouts.per_batch_item):
        return None
    most = min(timeouts.growth_max, room)
    return Growth(timeouts.amount_step_minor, timeouts.per_amount_step, timeouts.per_batch_item, most)


def _provider_policy(adapter: Adapter) -> ProviderPolicy:
    settings, schedule = adapter.settings, adapter.settings.schedule
    return ProviderPolicy(
        mode=settings.mode,
        inquiry_delays=schedule.inquiry_delays,
        focus_after=schedule.focus_after,
        focused_delays=schedule.focused_delays,
        recheck_delays=schedule.recheck_delays,
        connect_timeout=settings.connect_timeout,
        read_timeout=settings.read_timeout,
        call_deadline=(settings.connect_timeout + settings.read_timeout) * adapter.requests_per_operation,
        not_found_after=settings.not_found_after,
        not_found_is_final=settings.not_found_is_final,
        lookup_horizon=settings.lookup_horizon,
        pending_within=settings.pending_within,
        idempotency_window=settings.idempotency_window,
        keys_expire_at_midnight_in=settings.timezone if settings.keys_expire_at_midnight else None,
        resend_after=settings.resend_after,
        resend_limit=settings.resend_limit,
        resend_within=settings.resend_within,
        reverse_late_success=settings.late_success == "reverse",
        give_up_within=settings.give_up_within,
        compensate_with=settings.compensate_with,
        has_inquiry=adapter.has_inquiry,
        has_reversal=adapter.has_reversal,
        legal_reference=re.compile(adapter.legal_reference),
        legal_key=re.compile(adapter.legal_key),
        shared_lookup_keys=(*adapter.shared_lookup_keys, *adapter.account_lookup_keys),
        account_lookup_keys=adapter.account_lookup_keys,
        new_attempts_lack=new_attempts_lack(adapter),
        weight=settings.weight,
    )
