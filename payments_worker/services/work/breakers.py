"""A worker's part in an open breaker: choosing probes, and closing it on the first answer."""

from collections.abc import Iterable
from datetime import datetime

import structlog

from ...domain.evidence import Answer, Status
from ...domain.model import Payment, Queue
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...runtime.wakeups import Wakeup
from ...store import health, work
from ...store.work import Lane
from ..core import Core

PROBES_PER_TURN = 3
_ASK_AGAIN_SECONDS = 1

log = structlog.get_logger()


def claim_probes(core: Core, lane: Lane, most: int, now: datetime, lease: datetime) -> dict[str, Payment]:
    """Three kinds, so that no crowd of sick transactions can hide a provider that is well.

    The longest overdue goes to the back when it fails, so that all get a turn. A new report has no fault of
    its own yet. The last to fall due is mostly the last probe, which finds a fault that passes on a retry.
    """
    database, claimed = core.database, dict[str, Payment]()
    if most > 1:
        claimed |= work.claim_latest(
            database, lane, health.newest_untried(database, lane.provider), now, lease
        )
    if most > 2:
        claimed |= work.claim_latest(database, lane, None, now, lease)
    return claimed | work.claim(database, lane, 1, now, lease)


def note_answers(core: Core, provider: str, answers: Iterable[tuple[datetime, Answer]]) -> float | None:
    """Each comes with the time at which its call began.

    While the breaker is open, a failed inquiry is not spent. This gives the seconds until it is made again.
    """
    now = core.clock.now()
    breaker = core.policies.current(now).providers[provider].breaker
    if breaker is None or breaker_state(breaker, now) is not BreakerState.OPEN:
        return None
    answered = any(
        answer.status is not Status.NO_ANSWER and at >= breaker.opened_at for at, answer in answers
    )
    if answered and health.close_breaker(core.database, provider, now):
        log.info("breaker.closed", provider=provider)
        core.policies.refresh(now)
        core.waker.wake([Wakeup(queue, provider) for queue in (Queue.INQUIRY, Queue.FOCUSED)], now)
    return _ASK_AGAIN_SECONDS
