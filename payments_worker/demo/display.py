"""What the demo shows. Without a terminal, progress is a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..domain.money import format_money
from ..settings.root import CONFIG_VARIABLE
from .gateway import TIMEOUT_SECONDS
from .results import Results
from .stage import OPERATOR, Stage
from .stories import STORIES
from .storm import Progress

_ORDERS = sum(story.count for story in STORIES)
_PLAIN_EVERY_SECONDS = 2


def introduce(console: Console) -> None:
    console.print(
        f"[bold]payments-worker demo[/]\n"
        f"A mock gateway sends {_ORDERS} charges to the sandbox, then some captures and refunds.\n"
        f"It waits {TIMEOUT_SECONDS} s for each.\n"
        "The schedule is compressed: inquiries come seconds apart, not minutes.\n"
    )


@contextmanager
def following(console: Console) -> Iterator[Callable[[Progress], None]]:
    printed_at = 0.0

    def show(progress: Progress) -> None:
        nonlocal printed_at
        live.update(Group(_stories(progress), _headline(progress), ""), refresh=True)
        if not console.is_interactive and time.monotonic() - printed_at >= _PLAIN_EVERY_SECONDS:
            printed_at = time.monotonic()
            console.print(_headline(progress))

    with Live(console=console, auto_refresh=False) as live:
        yield show
    console.line(0 if console.is_interactive else 1)


def conclude(console: Console, results: Results) -> None:
    audit, total = results.audit, sum(each["amount_minor"] for each in results.phantoms)
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right", style="bold")
    table.add_column(style="dim")
    for state, count in results.outcomes.most_common():
        table.add_row(f"Outcome {state}", str(count))
    table.add_row()
    table.add_row(
        "Phantom successes found",
        str(len(results.phantoms)),
        f"{format_money(total, 'EUR')} that looked unpaid",
    )
    table.add_row("Resent with the same key", str(results.resent))
    table.add_row("Compensated through another provider", str(results.compensated))
    table.add_row("Late duplicates reversed", str(results.duplicates_reversed))
    table.add_row("Closed from a settlement file", str(results.settled_by_file))
    table.add_row("Lost captures found", str(results.captures))
    table.add_row("Charges refunded in part", str(results.partly_refunded))
    table.add_row("Debits returned by the bank", str(results.returned))
    table.add_row()
    for label, found, remark in (
        ("Double charges left", audit.double_charges, ""),
        ("Differences from the ledgers", audit.differences, "in state or in amounts"),
    ):
        table.add_row(label, str(len(found)), remark, style="bold red" if found else "bold green")
    console.print(table)
    for each in audit.differences:
        console.print(f"  {each.transaction_id}: recorded {each.recorded}, ledger {each.ledger}")
    for payment_id in audit.double_charges:
        console.print(f"  {payment_id} is paid more than once")


def invite(console: Console, stage: Stage) -> None:
    console.print(
        "\n[bold]Still running.[/] Ctrl-C stops it and deletes its data.\n"
        f"  Console  {stage.addresses['api']}/console  token {stage.operator_token}\n"
        f"  Flower   {stage.addresses['flower']}  user {OPERATOR}, password {stage.operator_token}\n"
        f"  API      {stage.addresses['api']}  gateway's token {stage.gateway_token}\n"
        f"  Logs     {stage.directory / 'log.jsonl'}\n"
        f"  Try      {CONFIG_VARIABLE}={stage.directory / 'demo.toml'} payments-worker show order-1001:1",
        soft_wrap=True,
    )


def _headline(progress: Progress) -> str:
    return (
        f"  [bold]{progress.sent}[/] sent, [bold yellow]{progress.timed_out}[/] got no answer, "
        f"[bold green]{sum(progress.ended.values())}[/] of {_ORDERS} settled"
    )


def _stories(progress: Progress) -> Table:
    table = Table("What happened", "What we do", "", "Settled", box=box.SIMPLE_HEAD, collapse_padding=True)
    table.columns[-1].justify = "right"
    for story, ended in progress.ended.items():
        bar = ProgressBar(story.count, ended, width=10, complete_style="yellow", finished_style="green")
        table.add_row(story.trouble, story.remedy, bar, f"{ended}/{story.count}")
    return table
