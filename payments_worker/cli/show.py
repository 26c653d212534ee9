"""`payments-worker show`."""

from datetime import datetime

import click

from ..domain.model import Payment, Transaction
from ..domain.money import format_money
from ..services import views
from ..services.core import Core
from ..services.operating import standing, timeline
from ..store import payments, search
from . import output
from .context import open_core
from .targets import checked_id

_MATCHES_MAX = 20


@click.command()
@click.argument("reference", metavar="ID")
@output.json_option
def show(reference: str, as_json: bool) -> None:
    """Tell one payment's story, and what happens next.

    ID is a transaction id, a payment id, an order id or the provider's reference.
    """
    core = open_core()
    payment, transaction_id = _find(core, checked_id(reference))
    if as_json:
        found = (
            views.find_transaction(core, transaction_id) if transaction_id else views.payment_view(payment)
        )
        output.print_json(found)
        return
    _print_heading(payment)
    _print_story(timeline.of_payment(core, payment), len(payment.transactions) > 1, core.clock.now())


def _find(core: Core, reference: str) -> tuple[Payment, str | None]:
    """Our own ids win over other people's references. Also gives the transaction, if just one is meant."""
    for owner in payments.load(core.database, transaction_ids=[reference]).values():
        return owner, reference
    if payment := views.find_payment(core, reference):
        return payment, None
    found = search.page(core.database, search.Filter(reference=reference), most=_MATCHES_MAX)
    matches = found.transactions
    if found.unreadable and not matches:
        return _find(core, found.unreadable[0])
    if len({each.payment_id for each in matches}) > 1:
        names = ", ".join(each.id for each in matches)
        raise click.ClickException(output.plain(f"{reference} fits several payments; show one of {names}"))
    if not (matches and (payment := views.find_payment(core, matches[0].payment_id))):
        raise click.ClickException(
            output.plain(
                f"there is no transaction, payment, order or provider reference {reference}. "
                "Give it whole and in its own case; `payments-worker list` shows the newest."
            )
        )
    return payment, matches[0].id if len(matches) == 1 else None


def _print_heading(payment: Payment) -> None:
    output.say(f"Payment {payment.id}: {payment.state}", "bold")
    for each in payment.transactions:
        money = format_money(each.amount_minor, each.currency)
        line = output.styled(f"  {each.id}: {each.kind} of {money} through {each.provider} is ")
        details = [standing.amounts(each), *standing.remarks(each)]
        detail = "; ".join(filter(None, details))
        output.say(line + output.state(each.state) + output.styled(f": {detail}" if detail else ""))
        output.say(f"    {_facts(each)}", "dim")


def _facts(transaction: Transaction) -> str:
    facts = {
        "version": str(transaction.version),
        "sent": transaction.sent_at,
        "expected by": transaction.expected_by,
        "on the charge": transaction.original_transaction_id,
        "code": transaction.code,
        "decline class": transaction.decline_class,
        "decided by": transaction.decided_by,
        "reversal": transaction.reversal_reason,
        "provider reference": transaction.provider_reference,
        "merchant": transaction.merchant_id,
        "order": transaction.order_id,
        "follows": transaction.previous_transaction_id,
    }
    return ", ".join(f"{name} {output.plain(value)}" for name, value in facts.items() if value)


def _print_story(story: timeline.Timeline, several: bool, now: datetime) -> None:
    def named(transaction_id: str | None, text: str) -> str:
        return f"{transaction_id}: {text}" if several and transaction_id else text

    output.say()
    rows = [
        (line.at, output.state(line.state), named(line.transaction_id, line.text)) for line in story.lines
    ]
    output.print_table(("Time", "State", "What happened"), rows)
    output.say()
    for case in story.cases:
        if case.closed_at is None:
            output.say(
                f"Open case {case.id} ({case.reason}): {case.detail}", "red" if case.emergency else "yellow"
            )
    for step in story.steps:
        when = f", {output.due(step.at, now)} ({output.plain(step.at)})" if step.at else ""
        output.say(f"Next: {named(step.transaction_id, step.text)}{when}.")
    if not story.steps:
        output.say("Nothing more is planned.")
