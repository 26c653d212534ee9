"""Pulls each finished day's settlement from the providers whose API offers it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from typing import cast

import structlog

from ...domain.evidence import Status
from ...domain.policy import Mode
from ...domain.settlement.days import DAY, FOLLOWED_FOR
from ...domain.settlement.rows import Effect
from ...providers.replies import Unanswered
from ...providers.settlement import REVERSED_SUFFIX, SettlementRow, SettlementSource
from ...store.settlement import runs
from ...store.settlement.runs import AccountName
from ...store.settlement.staging import Staged
from ...transport.drivers import open_transport, run
from ...transport.messages import NoReply
from ..accounts import NoAccount
from ..core import Core
from .reconcile import Options, Unfinished, calendar_of, reconcile

RETRY_AFTER = timedelta(minutes=15)
# A day must be pulled in half its lease, which leaves the rest for reconciling it.
_LEASE = timedelta(hours=4)
# Providers take far longer over a page of their books than over one payment.
_READ_SECONDS_MIN = 60.0

log = structlog.get_logger()


@dataclass(slots=True)
class PulledDay:
    name: str
    count: int
    days: set[date]
    pulled: list[SettlementRow]
    dated_by_settlement: bool = False

    def rows(self, progress: Callable[[int, int], None]) -> Iterator[Staged]:
        for line, row in enumerate(self.pulled, 1):
            effect = _effect(row)
            # Under the provider's own id, the same row is recognised in a file.
            row_id = row.row_id.removesuffix(REVERSED_SUFFIX).lstrip("0")
            yield line, row.transaction_id, effect, row.amount_minor, row.currency, row.date, row_id, False


def _effect(row: SettlementRow) -> Effect:
    if row.status is Status.SUCCESS:
        return Effect.SUCCESS
    if row.status is Status.FAILED:
        return Effect.FAILED
    if row.status is Status.RETURNED:
        return Effect.TAKEN_BACK_RETURNED if row.undone else Effect.TAKEN_BACK
    if row.undone:
        return Effect.REFUND_RETURNED
    return Effect.REFUND if row.is_part else Effect.REVERSED_IN_FULL


def pull_due(core: Core) -> dict[str, list[str]]:
    """Gives the days that were reconciled, by provider."""
    core.accounts.refresh()
    pulled = {}
    for provider, adapter in core.adapters.items():
        if isinstance(adapter, SettlementSource) and adapter.settings.settlement.pull:
            merchants = core.accounts.merchants(provider) if adapter.settings.per_merchant else [None]
            days = {day for each in merchants for day in _pull_days(core, AccountName(provider, each))}
            pulled[provider] = [day.isoformat() for day in sorted(days)]
    return pulled


def _pull_days(core: Core, account: AccountName) -> Iterator[date]:
    """Oldest first, until one fails."""
    provider, merchant_id = account
    now = core.clock.now()
    calendar, pull_after = calendar_of(core, provider), core.adapters[provider].settings.settlement.pull_after
    latest = calendar.day_of(now - pull_after) - DAY
    next_pull_at = calendar.start_of(latest + 2 * DAY) + pull_after
    runs.plan_pulls(core.database, account, latest, now)
    while not _is_paused(core, provider):
        now = core.clock.now()
        day = runs.claim_pull(core.database, account, now, now + _LEASE)
        if day is None:
            return
        try:
            is_complete = reconcile_day(core, provider, day, _fetch(core, account, day), merchant_id)
        except Exception as error:
            # Any other error's text may quote the provider's reply.
            is_ours = isinstance(error, Unanswered | NoReply | Unfinished | NoAccount)
            cause = str(error) if is_ours else type(error).__name__
            log.warning("settlement.pull_failed", **account._asdict(), day=day.isoformat(), cause=cause)
            runs.end_pull(core.database, account, day, core.clock.now() + RETRY_AFTER, cause)
            return
        is_done = is_complete or latest - day >= FOLLOWED_FOR
        runs.end_pull(core.database, account, day, None if is_done else next_pull_at)
        yield day


def reconcile_day(
    core: Core, provider: str, day: date, rows: list[SettlementRow], merchant_id: str | None = None
) -> bool:
    """False if a row about a transaction of ours cannot be judged yet, so the day must be pulled again."""
    account = AccountName(provider, merchant_id)
    last_day = max(day, runs.last_day_imported(core.database, account) or day)
    since = calendar_of(core, provider).listed_before(last_day)
    ours = runs.ours(core.database, account, [row.transaction_id for row in rows], since)
    # Without the return that a later day holds, the charge would look like money that was kept.
    early = {key for key, awaits_return in ours.items() if awaits_return} - _emptied(rows)
    pending = {row.transaction_id for row in rows if row.status is Status.PROCESSING}
    ready = [row for row in rows if row.status is not Status.PROCESSING and row.transaction_id not in early]
    name = f"the settlement of {day}" + (f" for {merchant_id}" if merchant_id else "")
    report = PulledDay(name, len(ready), {day}, ready)
    reconcile(core, provider, report, Options(is_pull=True, merchant_id=merchant_id))
    return not early and pending.isdisjoint(ours)


def _emptied(rows: list[SettlementRow]) -> set[str]:
    """The transactions of which these rows return something, and leave nothing that they paid."""
    left: Counter[str] = Counter()
    returned, in_full = set(), set()
    for row in rows:
        if row.status in (Status.PROCESSING, Status.FAILED):
            continue
        if row.status is Status.SUCCESS or row.undone:
            left[row.transaction_id] += row.amount_minor
        elif _effect(row) is Effect.REVERSED_IN_FULL:
            in_full.add(row.transaction_id)
        else:
            left[row.transaction_id] -= row.amount_minor
            returned.add(row.transaction_id)
    return in_full | {key for key in returned if left[key] <= 0}


def _fetch(core: Core, account: AccountName, day: date) -> list[SettlementRow]:
    """Every page, before any row is used."""
    provider, source = account.provider, cast(SettlementSource, core.accounts.adapter(*account))
    settings = core.adapters[provider].settings
    connect = settings.connect_timeout.total_seconds()
    read = max(settings.read_timeout.total_seconds(), _READ_SECONDS_MIN)
    page_seconds = (connect + read) * core.adapters[provider].requests_per_operation
    deadline = time.monotonic() + _LEASE.total_seconds() / 2
    # Pages can shift while they are read, and a row seen twice is not a second charge.
    rows: dict[str, SettlementRow] = {}
    cursor = None
    with closing(open_transport(settings)) as transport:
        while True:
            _wait_for_turn(core, provider, deadline)
            page = run(transport, source.settlement_page(day, cursor), connect, read, page_seconds)
            if page.rows and all(row.row_id in rows for row in page.rows):
                raise Unanswered("a page only repeats earlier ones")
            rows.update((row.row_id, row) for row in page.rows)
            if (cursor := page.next_cursor) is None:
                return list(rows.values())


def _wait_for_turn(core: Core, provider: str, deadline: float) -> None:
    """Pages share the provider's rate limit with inquiries."""
    limit = core.adapters[provider].settings.calls_per_window
    while time.monotonic() < deadline:
        if _is_paused(core, provider) or core.throttle.quiet_seconds(provider):
            raise Unanswered("the provider is paused, or has asked for quiet")
        granted, wait_seconds = core.throttle.take(provider, limit, 1) if limit else (1, 0.0)
        if granted:
            return
        time.sleep(wait_seconds)
    raise Unanswered("the day's pages took too long")


def _is_paused(core: Core, provider: str) -> bool:
    return core.policies.current(core.clock.now()).providers[provider].mode is Mode.PAUSED
