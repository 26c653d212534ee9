"""Sending events again. Their ids stay the same, so a gateway drops those that it has seen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...domain.model import Queue
from ...runtime.wakeups import Wakeup
from ...store import audit, payments, redelivery
from ..core import Core
from ..forms import BadInput
from .operators import check_signature

_BATCH = 500


def resend_failed(core: Core, actor: str, reason: str | None = None, *, dry_run: bool = False) -> int:
    """Every event that was given up on, or is waiting for its next try. Counts their payments."""
    _check(core, actor, reason)
    if dry_run or not redelivery.failed_payments(core.database, "", 1):
        return sum(map(len, _failed_payments(core)))
    with _resending(core, "the failed events", actor, reason) as notes:
        total = sum(
            redelivery.rewind(core.database, ids, actor, core.clock.now(), whole=False)
            for ids in _failed_payments(core)
        )
        notes.append(f"{total:,} payments")
    return total


def resend_payments(
    core: Core, ids: Sequence[str], actor: str, reason: str | None = None, *, dry_run: bool = False
) -> int:
    """All the events that these payments, or the payments of these transactions, still have stored."""
    _check(core, actor, reason)
    found = payments.load(core.database, payment_ids=ids, transaction_ids=ids)
    known = {*found, *(each.id for payment in found.values() for each in payment.transactions)}
    if unknown := [each for each in ids if each not in known]:
        raise BadInput(f"there is no payment or transaction {', '.join(unknown)}; nothing was sent")
    if dry_run:
        return len(found)
    with _resending(core, ", ".join(found), actor, reason):
        return redelivery.rewind(core.database, list(found), actor, core.clock.now(), whole=True)


def _check(core: Core, actor: str, reason: str | None) -> None:
    check_signature(actor, reason)
    if core.settings.events.url is None:
        raise BadInput("events.url is not set, so there is nowhere to send them; they are in GET /v1/events")


def _failed_payments(core: Core) -> Iterator[list[str]]:
    after = ""
    while ids := redelivery.failed_payments(core.database, after, _BATCH):
        yield ids
        after = ids[-1]


@contextmanager
def _resending(core: Core, subject: str, actor: str, reason: str | None) -> Iterator[list[str]]:
    with audit.under_way(core.database, core.clock.now(), actor, "resend events", subject, reason) as notes:
        yield notes
    core.waker.wake([Wakeup(Queue.EVENTS)], core.clock.now())
