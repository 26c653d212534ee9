"""Re-driving or resolving any number of transactions, a batch at a time. Safe to repeat."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

from ...domain.decision import Outcome
from ...domain.model import State
from ...domain.money import AMOUNT_MINOR_MAX
from ...store import audit, search
from ...store.search import Filter, Seen, Selection
from ..core import Core
from ..forms import BadInput
from . import operators, timeline
from .resolving import Resolution

BATCH = 500
LISTED_MAX = 50
FAILURES = frozenset({Outcome.UNKNOWN, Outcome.REFUSED, Outcome.CONFLICT, Outcome.LOCKED, Outcome.ERROR})

_LOCK_WAITS_SECONDS = (0.05, 0.15, 0.3, 0.5, 1)

Targets = Filter | Selection | Collection[str | Seen]
# Told how many are done, and of how many if that is known.
OnProgress = Callable[[int, int | None], None]


class Result(NamedTuple):
    transaction_id: str
    outcome: Outcome
    detail: str | None
    # Of a resolution: the version that it was put to. A dry run's is the one to name when acting.
    version: int | None = None

    def document(self) -> dict[str, object]:
        return self._asdict() | {"outcome": str(self.outcome)}


_Act = Callable[[list[Seen]], list[Result]]


@dataclass
class Summary:
    dry_run: bool
    total: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    # The first LISTED_MAX results, and the first LISTED_MAX that failed.
    results: list[Result] = field(default_factory=list)
    failures: list[Result] = field(default_factory=list)
    # What the resolution of a single transaction leads to, in words.
    effects: list[str] = field(default_factory=list)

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
    summary = Summary(dry_run)

    def act(batch: list[Seen]) -> list[Result]:
        # Nobody has been shown what a filter finds, and asking again is harmless.
        versions = (
            {} if isinstance(targets, Filter) else {each.id: each.version for each in batch if each.version}
        )
        ids = [each.id for each in batch]
        results = operators.redrive(core, ids, actor, reason, versions=versions, dry_run=dry_run)
        return [Result(each.transaction_id or "", each.outcome, each.detail) for each in results]

    with _select(core, targets) as selection:
        _run(core, _Order("redrive", actor, reason, targets), selection, act, summary, on_progress)
    return summary


def resolve(
    core: Core,
    targets: Targets,
    state: State,
    actor: str,
    reason: str,
    *,
    paid_minor: int | None = None,
    unseen: bool = False,
    dry_run: bool = False,
    confirm: Callable[[int], None] | None = None,
    on_progress: OnProgress | None = None,
) -> Summary:
    """As `redrive`. What the rules do not allow, such as failing a success, counts as REFUSED.

    Rule 20: what has changed since it was seen, or a filter found it, is a CONFLICT. `confirm` is given the
    count once the selection is fixed, and may raise. `unseen` says that only such a count was shown.
    """
    operators.check_signature(actor, reason or "")
    if state not in operators.RESOLUTIONS:
        raise BadInput(f"a transaction is resolved as one of {', '.join(operators.RESOLUTIONS)}")
    summary, wanted = Summary(dry_run), scope(targets) if isinstance(targets, Filter) else None
    resolution = Resolution(state, actor, paid_minor, unseen or bool(wanted and not wanted.case_reason))

    def act(batch: list[Seen]) -> list[Result]:
        ids, versions, left = [each.id for each in batch], {}, {}
        matching = search.still_matching(core.database, wanted, ids) if wanted else {*ids}
        # Read last, so that whatever took one out of the filter also shows in its version.
        found = {each.id: each for each in search.load(core.database, ids)}
        for seen in batch:
            transaction = found.get(seen.id)
            if transaction and (why := resolution.leaves(seen, transaction, seen.id in matching)):
                left[seen.id] = Result(seen.id, *why, transaction.version)
            elif version := seen.version or (transaction and transaction.version):
                versions[seen.id] = version
        due = [each for each in ids if each not in left]
        results = operators.resolve(
            core, due, state, actor, reason, versions=versions, paid_minor=paid_minor, dry_run=dry_run
        )
        if len(selection) == 1 and results and results[0].outcome is Outcome.APPLIED and results[0].decision:
            summary.effects = timeline.effects(results[0].decision)
        return [
            *(
                Result(name, resolution.outcome_of(each), each.detail, versions.get(name))
                for name, each in zip(due, results, strict=True)
            ),
            *left.values(),
        ]

    with _select(core, targets) as selection:
        if paid_minor is not None:
            _check_amount(paid_minor, state, len(selection))
        if confirm and selection:
            confirm(len(selection))
        _run(
            core, _Order(f"resolve as {state}", actor, reason, targets), selection, act, summary, on_progress
        )
    return summary


def scope(wanted: Filter) -> Filter:
    """What a bulk action covers: only open transactions, unless the filter names states, cases or holds."""
    if wanted.is_empty:
        raise BadInput(
            'the filter is empty; name transactions, or give at least one filter, such as state "open"'
        )
    is_named = wanted.states or wanted.case_reason or wanted.holds
    return wanted if is_named else replace(wanted, states=(search.OPEN,))


class _Order(NamedTuple):
    action: str
    actor: str
    reason: str | None
    targets: Targets


def _check_amount(paid_minor: int, state: State, count: int) -> None:
    if state is not State.SUCCESS or count != 1:
        raise BadInput("an amount paid goes with one transaction that is resolved as SUCCESS")
    if not 0 < paid_minor <= AMOUNT_MINOR_MAX:
        raise BadInput(f"the amount paid must be from 1 to {AMOUNT_MINOR_MAX} minor units")


def _select(core: Core, targets: Targets) -> AbstractContextManager[Selection]:
    if isinstance(targets, Filter):
        return search.select(core.database, scope(targets))
    if isinstance(targets, Selection):
        return nullcontext(targets)
    return nullcontext(
        Selection(len(targets), (Seen(each) if isinstance(each, str) else each for each in targets))
    )


def _run(
    core: Core,
    order: _Order,
    selection: Selection,
    act: _Act,
    summary: Summary,
    on_progress: OnProgress | None,
) -> None:
    """The action log has one line for the run. Each transaction's history has its own."""
    if not selection:
        return
    first = next(selection.rows)
    subject = first.id if len(selection) == 1 else f"{len(selection):,} transactions"
    subject += f" ({order.targets})" if isinstance(order.targets, Filter) else ""
    logged = audit.under_way(
        core.database, core.clock.now(), order.actor, order.action, subject, order.reason
    )
    with nullcontext(list[str]()) if summary.dry_run else logged as notes:
        for results in _batches(chain([first], selection), act):
            for result in results:
                summary.add(result)
            if on_progress:
                on_progress(summary.total, len(selection))
        if summary.failed:
            notes.append(f"{summary.failed:,} not done")


def _batches(rows: Iterator[Seen], act: _Act) -> Iterator[list[Result]]:
    """Those that are locked wait together, so that a few held locks do not slow every batch."""
    locked: list[tuple[Seen, Result]] = []
    while batch := list(islice(rows, BATCH)):
        yield _set_locked_aside(batch, act, locked)
        if len(locked) >= BATCH:
            yield _retry(locked, act)
            locked = []
    yield _retry(locked, act)


def _retry(locked: list[tuple[Seen, Result]], act: _Act) -> list[Result]:
    done: list[Result] = []
    for seconds in _LOCK_WAITS_SECONDS:
        if not locked:
            break
        time.sleep(seconds)
        batch, locked = [seen for seen, _ in locked], []
        done += _set_locked_aside(batch, act, locked)
    return done + [result for _, result in locked]


def _set_locked_aside(batch: list[Seen], act: _Act, locked: list[tuple[Seen, Result]]) -> list[Result]:
    results, by_id = act(batch), {each.id: each for each in batch}
    locked += [(by_id[each.transaction_id], each) for each in results if each.outcome is Outcome.LOCKED]
    return [each for each in results if each.outcome is not Outcome.LOCKED]
