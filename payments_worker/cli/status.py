"""`payments-worker status`."""

from datetime import datetime, timedelta

import click

from ..services.operating.operators import describe_override
from ..services.operating.status import ProviderStatus, Status, read_status
from ..store.settlement.runs import Stage
from . import output
from .cases import print_groups
from .context import open_core


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show what is open, what is late, and what needs a person."""
    found = read_status(open_core())
    if as_json:
        output.print_json(found)
        return
    for problem in found.problems:
        output.say(f"! {problem}", "bold red")
    output.say(
        f"{found.open:,} open, {found.focused:,} focused, {output.counted(found.open_cases, 'open case')}.",
        "bold",
    )
    output.say()
    columns = ("Provider", "Mode", "Open", "Focused", "Oldest", "Late by")
    output.print_table(columns, [_row(each, found.now) for each in found.providers])
    if found.case_groups:
        output.say()
        print_groups(found.case_groups, found.now)
    output.say()
    _print_notes(found)


def _row(each: ProviderStatus, now: datetime) -> tuple[object, ...]:
    mode = each.mode or "not configured"
    return (
        each.provider,
        f"{mode} (switched)" if each.override else mode,
        each.open,
        each.focused,
        each.oldest_open_at and output.span(now - each.oldest_open_at),
        output.span(timedelta(seconds=each.overdue_seconds)) if each.overdue_seconds else None,
    )


def _print_notes(found: Status) -> None:
    recent = ", ".join(f"{count:,} {state}" for state, count in found.last_24_hours.items())
    events, swept_at = found.events, found.last_sweep_at
    for each in found.providers:
        if each.override:
            output.say(describe_override(each.provider, each.override, each.configured_mode), "yellow")
    for run in found.settlement_runs:
        if run.stage is Stage.UNDONE:
            output.say(f"Settlement run {run.id} of {run.provider} ({run.source}) was undone.")
    output.say(f"Reported in the last 24 hours: {recent or 'none'}.")
    output.say(
        f"Event pushes: {events.waiting:,} waiting, {events.failing:,} failing, {events.given_up:,} given up."
    )
    output.say(f"Last sweep: {output.span(found.now - swept_at)} ago." if swept_at else "Last sweep: never.")
