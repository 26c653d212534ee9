"""Options that several of the operators' commands share."""

import getpass
import sys
from collections.abc import Callable
from typing import Any

import click

from ..domain.cases import CaseReason

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

CASE_REASON = click.Choice([str(each) for each in CaseReason], case_sensitive=False)


def _os_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return None


def _has_actor(_context: click.Context, _option: click.Parameter, actor: str | None) -> str:
    if not actor:
        raise click.UsageError("Say who you are, with --actor NAME.")
    return actor


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def signature(*, reason_required: bool, actor_required: bool = True) -> Decorator:
    return combined(
        click.option(
            "--actor",
            default=_os_user,
            callback=_has_actor if actor_required else None,
            help="Who acts.  [default: your login]",
        ),
        click.option("--reason", required=reason_required, help="Why. It is kept with the action."),
    )


def limit(default: int) -> Decorator:
    most = click.IntRange(1, 100_000)
    return click.option("--limit", "-n", type=most, default=default, show_default=True, help="The most rows.")


def confirm(question: str, *, yes: bool) -> None:
    """A script is never asked, and never assumed to agree."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.ClickException(f"{question} Nothing was done. Add --yes to go on, or --dry-run to look.")
    click.confirm(question, abort=True, err=True)


def confirm_at_terminal(question: str, *, yes: bool) -> None:
    """For a command that does one thing, so that a script which runs it means it."""
    confirm(question, yes=yes or not sys.stdin.isatty())


provider = click.option("--provider", metavar="NAME", help="Only this provider's.")
since = click.option("--since", metavar="TIME", help="From then on: 2027-01-02T14:00Z, or an age such as 2h.")
dry_run = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
version = click.option(
    "--version",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="Act only if the transaction still has this version, which `show` gives.",
)
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask before acting.")

# Their names are the fields of services.operating.filters.FilterForm.
filters = combined(
    provider,
    click.option("--state", "--status", "state", multiple=True, help="A state, or open. Can be repeated."),
    since,
    click.option("--until", metavar="TIME", help="Reported before then."),
    click.option("--queue", metavar="inquiry|focused", help="With work on this queue."),
    click.option("--case", type=CASE_REASON, metavar="REASON", help="With an open case of this reason."),
    click.option("--kind", metavar="KIND", help="charge, transfer, capture, void or refund."),
    click.option("--hold", metavar="any|blind|no_control|brake", help="Held for this reason."),
    click.option("--merchant", metavar="ID", help="Only this merchant's."),
    click.option("--reference", metavar="ID", help="A transaction, payment or order id, or a provider's."),
    click.option(
        "--unresolved-as-of", "--as-of", "unresolved_as_of", metavar="TIME", help="Open at that time."
    ),
)
