"""`payments-worker accounts`."""

import json
from typing import IO

import click

from . import options, output


@click.group()
def accounts() -> None:
    """Merchants' own credentials, at providers that have per_merchant set."""


@accounts.command("set")
@click.argument("provider")
@click.argument("merchant_id")
@click.argument("file", type=click.File("rb"), default="-")
@options.signature(reason_required=False)
def set_(provider: str, merchant_id: str, file: IO[bytes], actor: str, reason: str | None) -> None:
    """Add an account, or replace all of its credentials, in every running process.

    FILE, or else standard input, holds a JSON object such as {"api_key": "...", "callback_secret": "..."}.
    """
    from ..services.operating import accounts as service
    from .context import open_core

    try:
        credentials = json.load(file)
    except (ValueError, RecursionError):
        raise click.ClickException('The credentials must be JSON, such as {"api_key": "..."}.') from None
    service.put(open_core(), provider, merchant_id, credentials, actor, reason or "")
    output.say(f"{merchant_id} has its account at {provider}.")


@accounts.command()
@click.argument("provider")
@click.argument("merchant_id")
@options.signature(reason_required=False)
def remove(provider: str, merchant_id: str, actor: str, reason: str | None) -> None:
    """Erase an account. The merchant's unfinished transactions then wait, each with a case."""
    from ..services.operating import accounts as service
    from .context import open_core

    if not service.remove(open_core(), provider, merchant_id, actor, reason or ""):
        raise click.ClickException(output.plain(f"{merchant_id} has no account at {provider}."))
    output.say(f"The account of {merchant_id} at {provider} is erased.")


@accounts.command("list")
@options.provider
@output.json_option
def list_(provider: str | None, as_json: bool) -> None:
    """Show who has an account, and whose credentials were refused. Never the credentials."""
    from ..services.operating import accounts as service
    from .context import open_core

    found = service.listed(open_core(), provider)
    if as_json:
        output.print_json({"accounts": found})
    elif found:
        rows = [
            (each.provider, each.merchant_id, each.changed_at, each.changed_by, each.refused_at, each.problem)
            for each in found
        ]
        output.print_table(("Provider", "Merchant", "Changed", "By", "Last refused", "Problem"), rows)
    else:
        output.say("There are no accounts.")


@accounts.command()
def reseal() -> None:
    """Encrypt every account under the first secret_key, so that the older keys can go."""
    from ..services.operating import accounts as service
    from .context import open_core

    moved, unreadable = service.reseal(open_core())
    output.say(f"Moved to the first secret_key: {moved:,}.")
    if unreadable:
        raise click.ClickException(
            f"Accounts that no configured key opens: {unreadable:,}; see `accounts list`."
        )
