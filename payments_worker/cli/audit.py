"""`payments-worker actions` and `observed`."""

import click

from ..domain.money import format_money
from ..services.operating.filters import known_provider, read_moment
from ..services.operating.operators import check_signature
from ..store import audit
from . import options, output
from .context import open_core


@click.command()
@click.option("--actor", metavar="NAME", help="Only this person's.")
@options.since
@options.limit(100)
@output.json_option
def actions(actor: str | None, since: str | None, limit: int, as_json: bool) -> None:
    """Show what operators have done, newest first."""
    if actor is not None:
        check_signature(actor, None)
    core = open_core()
    found = audit.actions(core.database, actor=actor, since=read_moment(core, "since", since), most=limit)
    if as_json:
        output.print_json({"actions": found})
    elif found:
        rows = [(each.at, each.actor, each.action, each.subject, each.reason) for each in found]
        output.print_table(("Time", "Actor", "Action", "Subject", "Reason"), rows)
    else:
        output.say("No action is recorded.")


@click.command()
@options.provider
@options.since
@options.limit(50)
@output.json_option
def observed(provider: str | None, since: str | None, limit: int, as_json: bool) -> None:
    """Show what we would have done, had a provider not been in observe mode."""
    core = open_core()
    found = audit.observed(
        core.database,
        provider=known_provider(core, provider),
        since=read_moment(core, "since", since),
        most=limit,
    )
    if as_json:
        output.print_json(found)
        return
    if not found.groups:
        output.say("Observe mode has held nothing back.")
        return
    output.print_table(
        ("Provider", "Held back", "Count"), [(g.provider, g.action, g.count) for g in found.groups]
    )
    output.say()
    rows = [
        (
            each.at,
            each.transaction_id,
            format_money(each.amount_minor, each.currency),
            each.action,
            output.state(each.state),
        )
        for each in found.observed
    ]
    output.print_table(("Time", "Transaction", "Amount", "Held back", "State now"), rows)
