"""`payments-worker redrive` and `resolve`."""

from typing import Any

import click

from ..domain.decision import Outcome
from ..domain.model import State
from ..services.operating import bulk, operators
from ..store.search import Filter, Seen
from . import options, output
from .context import open_core
from .targets import checked_id, read_targets, target_options

_RESOLUTIONS = {
    **dict.fromkeys(("success", "succeeded", "successful"), State.SUCCESS),
    **dict.fromkeys(("failed", "fail", "failure"), State.FAILED),
    "reversed": State.REVERSED,
}
_SAMPLE = 10


@click.command()
@target_options
@options.signature(reason_required=False)
@options.dry_run
@output.json_option
def redrive(
    ids: tuple[str, ...],
    file: str | None,
    actor: str,
    reason: str | None,
    dry_run: bool,
    as_json: bool,
    **conditions: Any,
) -> None:
    """Ask the provider again, now. Safe to repeat.

    Filters cover only open transactions, unless --state, --case or --hold says otherwise.
    """
    core = open_core()
    targets = read_targets(core, ids, file, conditions)
    with output.progress("Re-driving") as on_progress:
        tally = bulk.redrive(core, targets, actor, reason, dry_run=dry_run, on_progress=on_progress)
    _report(tally, "re-driven", "already due", as_json)


@click.command()
@target_options
@click.option(
    "--as", "--outcome", "--to", "outcome", metavar="success|failed|reversed", help="What happened."
)
@click.option(
    "--paid-minor",
    "--amount-minor",
    "paid_minor",
    type=int,
    metavar="N",
    help="What was paid, in minor units.  [default: what the provider has said, or else what was asked]",
)
@options.version
@options.signature(reason_required=True)
@options.dry_run
@options.yes
@output.json_option
def resolve(
    ids: tuple[str, ...],
    file: str | None,
    outcome: str | None,
    paid_minor: int | None,
    version: int | None,
    actor: str,
    reason: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **conditions: Any,
) -> None:
    """Record an outcome that you know, and tell the gateway.

    "reversed" records a reversal that was made elsewhere; it sends none. The provider is still
    rechecked, and its final answer overrides yours. Filters cover only open transactions, unless
    --state, --case or --hold says otherwise, and ask before acting.

    A transaction is left alone if it has changed since you looked: since the question, or since the
    version that --version or a file's "version" column names.
    """
    if outcome is None and (ids or file) and len(conditions["state"]) == 1:
        # Beside ids, --state can be no filter.
        (outcome,) = conditions.pop("state")
    elif outcome is None and len(ids) > 1:
        ids, outcome = ids[:-1], ids[-1]
    if (state := _RESOLUTIONS.get((outcome or "").lower())) is None:
        raise click.UsageError("Say what happened, with --as success, --as failed or --as reversed.")
    operators.check_signature(actor, reason)
    if version and len(ids) != 1:
        raise click.UsageError("--version goes with one transaction id. For many, give a file with versions.")
    core = open_core()
    targets = read_targets(core, ids, file, conditions, versions=True)

    def confirm(count: int) -> None:
        question = f"Resolve {output.counted(count, 'transaction')} as {state}, and tell the gateway?"
        options.confirm(question, yes=yes or dry_run or not isinstance(targets, Filter))

    with output.progress("Resolving") as on_progress:
        tally = bulk.resolve(
            core,
            [Seen(checked_id(ids[0]), version)] if version else targets,
            state,
            actor,
            reason,
            paid_minor=paid_minor,
            dry_run=dry_run,
            confirm=confirm,
            on_progress=on_progress,
        )
    _report(tally, f"resolved as {state}", f"already {state}", as_json)


def _report(tally: bulk.Summary, applied: str, repeated: str, as_json: bool) -> None:
    if as_json:
        output.print_json(tally.document())
    else:
        left = {Outcome.NOTED: "left as they are", Outcome.CONFLICT: "left alone"}
        _print(tally, {Outcome.APPLIED: applied, Outcome.REPEATED: repeated} | left)
    if tally.failed:
        click.get_current_context().exit(1)


def _print(tally: bulk.Summary, words: dict[Outcome, str]) -> None:
    if not tally.total:
        output.say("No transaction matches.")
        return
    if tally.dry_run:
        words[Outcome.APPLIED] = f"would be {words[Outcome.APPLIED]}"
    telling = [each for each in tally.results if tally.dry_run or each.outcome is Outcome.NOTED]
    if shown := tally.failures or telling[:_SAMPLE]:
        rows = [(each.transaction_id, words.get(each.outcome, each.outcome), each.detail) for each in shown]
        output.print_table(("Transaction", "Outcome", "Detail"), rows)
    for line in tally.effects:
        output.say(f"{line}.")
    counts = ", ".join(f"{count:,} {words.get(name, name)}" for name, count in tally.outcomes.most_common())
    output.say(f"{output.counted(tally.total, 'transaction')}: {counts}.", "red" if tally.failed else "")
    if tally.outcomes[Outcome.UNKNOWN]:
        output.say("Give transaction ids; `payments-worker show ID` finds one from any other reference.")
    if tally.dry_run:
        output.say("This was a dry run: nothing was changed.")
        if tally.effects:
            output.say(f"Add --version {tally.results[0].version} to act only if it is still as shown here.")
