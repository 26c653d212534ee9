"""Re-driving or resolving any number of transactions, a batch at a time. Safe to repeat."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from ...domain.decision import Outcome
from ...domain.model import State
from ...store import audit, search
from ...store.search import Filter
from ..core import Core
from ..forms import BadInput
from ..writing import changes
from . import operators

BATCH = 500
LISTED_MAX = 50
FAILURES = frozenset({Outcome.UNKNOWN, Outcome.REFUSED, Outcome.CONFLICT, Outcome.LOCKED, Outcome.ERROR})

_LOCK_WAITS_SECONDS = (0.05, 0.15, 0.3, 0.5, 1)

Targets = Filter | Iterable[str]
# Told how many are done, and of how many if that is known.
OnProgress = Callable[[int, int | None], None]


class Result(NamedTuple):
    transaction_id: str
    outcome: Outcome
    detail: str | None

    def document(self) -> dict[str, object]:
        return self._asdict() | {"outcome": str(self.outcome)}


@dataclass
class Summary:
    dry_run: bool
    total: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    # The first LISTED_MAX results, and the first LISTED_MAX that failed.
    results: list[Result] = field(default_factory=list)
    failures: list[Result] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return sum(self.outcomes[each] for each in FAILURES)

    def add(self, result: Result) -> None:
        self.total += 1
        self.outcomes[result.outcome] += 1
        if len(self.results) < LISTED_MAX:
            self.results.append(result)
        if result.outcome in FAILURES and len(self.failures) < LISTED_MAX:
            self.failures.append(result)

    def document(self) -> dict[str, object]:
        return {
            "dry_run": self.dry_run,
            "total": self.total,
            "failed": self.failed,
            "outcomes": {str(outcome): count for outcome, count in self.outcomes.items()},
            "results": [each.document() for each in self.results],
            "failures": [each.document() for each in self.failures],
        }


def redrive(
    core: Core,
    targets: Targets,
    actor: str,
    reason: str | None = None,
    *,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Summary:
    """Raises BadInput for an empty filter, or an actor or reason that cannot be recorded."""
    operators.check_signature(actor, reason)

    def act(ids: list[str]) -> list[Result]:
        return [_result(each) for each in operators.redrive(core, ids, actor, reason, dry_run=dry_run)]

    summary = _run(core, targets, act, Summary(dry_run), on_progress)
    _record(core, "redrive", targets, summary, actor, reason)
    return summary


def resolve(
    core: Core,
    targets: Targets,
    state: State,
    actor: str,
    reason: str,
    *,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Summary:
    """As `redrive`. What the rules do not allow, such as failing a success, counts as REFUSED."""
    operators.check_signature(actor, reason or "")
    if state not in operators.RESOLUTIONS:
        raise BadInput(f"a transaction is resolved as one of {', '.join(operators.RESOLUTIONS)}")

    def act(ids: list[str]) -> list[Result]:
        # The provider may have answered since the selection, and a guess must not be laid over its word.
        due = (
            search.still_matching(core.database, scope(targets), ids) if isinstance(targets, Filter) else ids
        )
        results = operators.resolve(core, due, state, actor, reason, dry_run=dry_run)
        left = [Result(each, Outcome.NOTED, "it no longer matches the filter") for each in {*ids} - {*due}]
        return [_result(each, noted=Outcome.REFUSED) for each in results] + left

    summary = _run(core, targets, act, Summary(dry_run), on_progress)
    _record(core, f"resolve as {state}", targets, summary, actor, reason)
    return summary


def scope(wanted: Filter) -> Filter:
    """What a bulk action covers: only open transactions, unless the filter names states or cases."""
    if wanted.is_empty:
        raise BadInput(
            'the filter is empty; name transactions, or give at least one filter, such as state "open"'
        )
    return wanted if wanted.states or wanted.case_reason else replace(wanted, states=(search.OPEN,))


def _run(
    core: Core,
    targets: Targets,
    act: Callable[[list[str]], list[Result]],
    summary: Summary,
    on_progress: OnProgress | None,
) -> Summary:
    with _ids(core, targets) as (total, ids):
        for results in _batches(ids, act):
            for result in results:
                summary.add(result)
            if on_progress:
                on_progress(summary.total, total)
    return summary


def _record(
    core: Core, action: str, targets: Targets, summary: Summary, actor: str, reason: str | None
) -> None:
    """One line for the whole run. Each transaction's history has its own, written with the change."""
    if summary.dry_run or summary.total == summary.failed:
        return
    subject = summary.results[0].transaction_id if summary.total == 1 else f"{summary.total:,} transactions"
    notes = [str(targets)] if isinstance(targets, Filter) else []
    notes += [f"{summary.failed:,} not done"] if summary.failed else []
    subject += f" ({'; '.join(notes)})" if notes else ""
    audit.record(core.database, core.clock.now(), actor, action, subject, reason)


@contextmanager
def _ids(core: Core, targets: Targets) -> Iterator[tuple[int | None, Iterator[str]]]:
    if isinstance(targets, Filter):
        with search.select(core.database, scope(targets)) as selection:
            yield selection.total, selection.ids
    else:
        yield len(targets) if isinstance(targets, Sized) else None, iter(targets)


def _batches(ids: Iterator[str], act: Callable[[list[str]], list[Result]]) -> Iterator[list[Result]]:
    """Those that are locked wait together, so that a few held locks do not slow every batch."""
    locked: list[Result] = []
    while batch := list(islice(ids, BATCH)):
        yield _set_locked_aside(act(batch), locked)
        if len(locked) >= BATCH:
            yield _retry(locked, act)
            locked = []
    yield _retry(locked, act)


def _retry(locked: list[Result], act: Callable[[list[str]], list[Result]]) -> list[Result]:
    done: list[Result] = []
    for seconds in _LOCK_WAITS_SECONDS:
        if not locked:
            break
        time.sleep(seconds)
        results, locked = act([each.transaction_id for each in locked]), []
        done += _set_locked_aside(results, locked)
    return done + locked


def _set_locked_aside(results: list[Result], locked: list[Result]) -> list[Result]:
    locked += [each for each in results if each.outcome is Outcome.LOCKED]
    return [each for each in results if each.outcome is not Outcome.LOCKED]


def _result(change: changes.Result, noted: Outcome = Outcome.NOTED) -> Result:
    outcome = noted if change.outcome is Outcome.NOTED else change.outcome
    return Result(change.transaction_id or "", outcome, change.detail)
