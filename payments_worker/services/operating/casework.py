"""Closing cases by hand. It records that a person has dealt with them, and changes no transaction."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from ...domain.cases import CaseReason
from ...store import audit, cases
from ..core import Core
from .operators import check_signature

_BATCH = 1000


def close(core: Core, ids: Sequence[int], actor: str, reason: str, *, dry_run: bool = False) -> list[int]:
    """Gives the ids of those that were open."""
    check_signature(actor, reason)
    if dry_run:
        return [each.id for each in cases.by_ids(core.database, ids) if each.closed_at is None]
    closed = sorted(cases.close(core.database, ids, actor, reason, core.clock.now()))
    if closed:
        audit.record(
            core.database, core.clock.now(), actor, "close cases", ", ".join(map(str, closed)), reason
        )
    return closed


def close_group(
    core: Core, provider: str | None, case_reason: CaseReason, seen_at: datetime, actor: str, reason: str
) -> int:
    """A case that opened after `seen_at` stays open: nobody has looked at it."""
    check_signature(actor, reason)
    total = sum(
        len(cases.close(core.database, ids, actor, reason, core.clock.now()))
        for ids in _batches(core, provider, case_reason, seen_at)
    )
    if total:
        subject = f"{total:,} {case_reason} cases of {provider or 'all providers'}"
        audit.record(core.database, core.clock.now(), actor, "close cases", subject, reason)
    return total


def _batches(core: Core, provider: str | None, reason: CaseReason, seen_at: datetime) -> Iterator[list[int]]:
    after = 0
    while page := cases.list_open(core.database, provider=provider, reason=reason, after=after, most=_BATCH):
        yield [each.id for each in page if each.opened_at <= seen_at]
        after = page[-1].id
