"""Taking back a report that should never have been imported."""

from dataclasses import dataclass, field

from ...domain.commands import Unsettle
from ...domain.decision import Outcome
from ...store import audit, inbox
from ...store.settlement import runs
from ...store.settlement.runs import Stage
from ..core import Core
from ..forms import BadInput
from ..operating.operators import check_signature
from ..writing.apply import apply
from .reconcile import Unfinished

LISTED_MAX = 50


@dataclass
class Undoing:
    run_id: int
    source: str
    dry_run: bool
    # The transactions whose rows were taken out, and those of them whose state has changed, and been told.
    withdrawn: int = 0
    changed: int = 0
    # The first LISTED_MAX of the changed, those with money moved first: each id with what cannot be taken
    # back.
    lasting: list[tuple[str, str]] = field(default_factory=list)
    # For how many of them money has been moved on the strength of the report.
    moved_money: int = 0


def undo(core: Core, run_id: int, actor: str, reason: str, *, dry_run: bool = False) -> Undoing:
    """Safe to repeat. Raises BadInput, or Unfinished."""
    check_signature(actor, reason)
    run = runs.run(core.database, run_id) if 0 < run_id < 2**63 else None
    if run is None:
        raise BadInput(f"there is no settlement run {run_id}")
    if run.stage is None:
        raise BadInput(f"run {run_id} is from a release that did not record which rows came from it")
    undoing, failures, after = Undoing(run_id, run.source, dry_run), 0, ""
    if not dry_run:
        audit.record(
            core.database, core.clock.now(), actor, "undo settlement run", f"{run_id} ({run.source})", reason
        )
        inbox.drop_run(core.database, run_id)
    while ids := runs.subjects(core.database, run_id, after):
        # No lock: the gateway may hold one for minutes, and a wrong row must not be built on meanwhile.
        for result in apply(
            core, (Unsettle(each, run_id, actor, reason) for each in ids), lock=False, dry_run=dry_run
        ):
            failures += result.outcome is Outcome.ERROR
            undoing.withdrawn += result.outcome in (Outcome.APPLIED, Outcome.NOTED)
            if result.outcome is Outcome.APPLIED:
                _note_change(undoing, result.transaction_id or "", result.detail or "")
        after = ids[-1]
    if failures:
        raise Unfinished(f"{failures} transactions could not be handled; see the log, then undo it again")
    if not dry_run and run.stage is not Stage.UNDONE:
        runs.mark_undone(core.database, run_id)
    return undoing


def _note_change(undoing: Undoing, transaction_id: str, detail: str) -> None:
    moved_money = ";" in detail
    undoing.changed += 1
    undoing.moved_money += moved_money
    undoing.lasting.insert(0 if moved_money else len(undoing.lasting), (transaction_id, detail))
    del undoing.lasting[LISTED_MAX:]
