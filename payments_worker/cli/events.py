"""`payments-worker events`."""

import click

from ..services.operating.redelivery import resend_failed, resend_payments
from ..store import redelivery
from . import options, output
from .context import open_core
from .targets import checked_id


@click.group()
def events() -> None:
    """List the events that the gateway has not taken, and send them again."""


@events.command()
@options.limit(100)
@output.json_option
def failed(limit: int, as_json: bool) -> None:
    """List the events that were given up on, and those that are still being tried."""
    core = open_core()
    found, backlog = redelivery.failed_events(core.database, limit), redelivery.backlog(core.database)
    if as_json:
        output.print_json({"given_up": backlog.given_up, "failing": backlog.failing, "events": found})
        return
    now = core.clock.now()
    rows = [
        (
            each.payment_id,
            each.type,
            each.created_at,
            each.error,
            output.due(each.next_try_at, now) or "given up",
        )
        for each in found
    ]
    if rows:
        output.print_table(("Payment", "Event", "Created", "Last error", "Next try"), rows)
    output.say(f"{backlog.given_up:,} given up on, {backlog.failing:,} still being tried.")


@events.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.signature(reason_required=False)
@options.dry_run
@output.json_option
def resend(ids: tuple[str, ...], actor: str, reason: str | None, dry_run: bool, as_json: bool) -> None:
    """Send every failed event again, now. With payment or transaction ids: all events of those payments."""
    core = open_core()
    if ids:
        count = resend_payments(core, [checked_id(each) for each in ids], actor, reason, dry_run=dry_run)
    else:
        count = resend_failed(core, actor, reason, dry_run=dry_run)
    if as_json:
        output.print_json({"dry_run": dry_run, "payments": count})
    else:
        verb = "Would send" if dry_run else "Sending"
        output.say(f"{verb} the events of {output.counted(count, 'payment')} again.")
