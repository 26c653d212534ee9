"""Closing cases by hand. It records that a person has dealt with them, and changes no transaction."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...domain.cases import CaseReason
from ...store import audit, cases
from ..core import Core
from .operators import check_signature

_BATCH = 1000
_NAMED_MAX = 20


def close(
    core: Core,
    ids: Sequence[int],
    actor: str,
    reason: str,
    *,
    versions: Mapping[int, int] | None = None,
    subject: str | None = None,
    dry_run: bool = False,
) -> list[int]:
    """Gives the ids of those that it closed.

    Rule 20: `versions` are those of their transactions when they were shown. A case stays open if its
    transaction has changed since.
    """
    check_signature(actor, reason)
    database, seen = core.database, versions or {}
    if dry_run or not ids:
        now = cases.versions(database, ids)
        return [each for each in still_open(core, ids) if seen.get(each, now.get(each)) == now.get(each)]
    subject = subject or (", ".join(map(str, ids)) if len(ids) <= _NAMED_MAX else f"{len(ids):,} cases")
    closed: list[int] = []
    with audit.under_way(database, core.clock.now(), actor, "close cases", subject, reason) as notes:
        for batch in _batches(ids):
            own = {each: seen[each] for each in batch if each in seen}
            closed += cases.close(database, batch, actor, reason, core.clock.now(), own)
        if len(closed) < len(ids):
            notes.append(f"{len(ids) - len(closed):,} not done")
    return sorted(closed)


def close_group(
    core: Core,
    provider: str | None,
    case_reason: CaseReason,
    actor: str,
    reason: str,
    confirm: Callable[[int], None] | None = None,
) -> tuple[list[int], list[int]]:
    """Gives those closed, and those left. `confirm` gets the count once the group is fixed, and may raise."""
    check_signature(actor, reason)
    ids: list[int] = []
    while page := cases.list_open(
        core.database, provider=provider, reason=case_reason, after=ids[-1] if ids else 0, most=_BATCH
    ):
        ids += [each.id for each in page]
    versions = versions_of(core, ids)
    if confirm and ids:
        confirm(len(ids))
    subject = f"{len(ids):,} {case_reason} cases of {provider or 'all providers'}"
    closed = close(core, ids, actor, reason, versions=versions, subject=subject)
    return closed, sorted({*ids} - {*closed})


def still_open(core: Core, ids: Sequence[int]) -> list[int]:
    return [each.id for each in cases.by_ids(core.database, ids) if each.closed_at is None]


def versions_of(core: Core, ids: Sequence[int]) -> dict[int, int]:
    return {
        key: value for batch in _batches(ids) for key, value in cases.versions(core.database, batch).items()
    }


def why_left(core: Core, ids: Sequence[int]) -> list[str]:
    """A sentence for each of the first few that `close` did not close."""
    found = {each.id: each for each in cases.by_ids(core.database, ids[:_NAMED_MAX])}
    lines = [_why_left(each, found.get(each)) for each in ids[:_NAMED_MAX]]
    return lines + ([f"And {len(ids) - len(lines):,} more."] if len(ids) > len(lines) else [])


def _why_left(case_id: int, case: cases.Case | None) -> str:
    if case is None:
        return f"There is no case {case_id}. `payments-worker cases --list` shows the open ones."
    if case.closed_at is None:
        return f"Case {case_id} stays open: {case.transaction_id} has changed since you looked."
    return f"Case {case_id} was already closed{f' by {case.actor}' if case.actor else ''}: {case.resolution}"


def _batches(ids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
