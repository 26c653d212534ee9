"""`payments-worker providers`: commands about one provider."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

from ..domain.evidence import Answer, Status
from ..domain.model import Kind
from ..domain.money import format_money
from ..providers.adapter import Adapter
from ..providers.double import example_transaction
from ..providers.registry import load_providers
from ..providers.tokens import TokenStore
from ..providers.trial import Exchange, Message, try_inquiry
from ..runtime.redis_link import RedisLink
from ..services.tokens import SharedTokens
from ..services.vault import Vault
from ..settings import ConfigurationError, Settings, load_settings
from ..settings.values import reveal
from .mode import mode
from .release import release

# A provider's reply must not be able to drive the operator's terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@click.group()
def providers() -> None:
    """Work with the configured providers."""


providers.add_command(mode)
providers.add_command(release)


def _read_lookup(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write KEY=VALUE, such as tr_dt=20270102")
    return dict(pair.split("=", 1) for pair in pairs)


def _read_time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text) if text else datetime.now(UTC)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise click.BadParameter("write a time with its zone, such as 2027-01-02T14:02:31Z")
    return moment


@providers.command("try")
@click.argument("name")
@click.argument("reference")
@click.option("--lookup", multiple=True, metavar="KEY=VALUE", callback=_read_lookup, help="May be repeated.")
@click.option("--kind", type=click.Choice([kind.value for kind in Kind]), default="charge", show_default=True)
@click.option("--sent-at", metavar="TIME", callback=_read_time, help="Default: now.")
@click.option("--amount-minor", type=click.IntRange(min=0), default=0, help="If the inquiry sends it.")
@click.option("--currency", default="XXX", type=str.upper, metavar="CODE", help="If the inquiry sends it.")
@click.option("--idempotency-key", help="Default: the reference.")
@click.option("--payment-id", help="Default: the reference.")
@click.option("--order-id")
@click.option("--merchant-id")
@click.option("--provider-reference")
@click.option("--original-transaction-id", help="Of a refund.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def try_provider(name: str, reference: str, kind: str, as_json: bool, **fields: Any) -> None:
    """Make one inquiry about REFERENCE, and show the request, the reply and how it was read.

    The options stand for the report's fields. Nothing is recorded, and no money moves.
    Exits with 1 if the reply was no answer.
    """
    adapter = _inquirer(name, fields["merchant_id"])
    given = {field: value for field, value in fields.items() if value is not None}
    transaction = example_transaction(reference, provider=name, kind=Kind(kind), **given)
    exchanges, answer = try_inquiry(adapter, transaction)
    if as_json:
        click.echo(msgspec.json.encode({"exchanges": exchanges, "answer": answer}).decode())
    else:
        click.echo(_CONTROL.sub("\ufffd", "\n".join(_lines(exchanges, answer))))
    if answer.status is Status.NO_ANSWER:
        raise SystemExit(1)


def _inquirer(name: str, merchant_id: str | None) -> Adapter:
    try:
        settings = load_settings()
        adapters = load_providers(settings, _token_store(settings))
    except ConfigurationError as error:
        raise click.ClickException(str(error)) from None
    if name not in adapters:
        raise click.ClickException(
            f"There is no [providers.{name}]. Configured: {', '.join(adapters) or 'none'}."
        )
    if not adapters[name].has_inquiry:
        raise click.ClickException(f"{name} has no inquiry, and its other calls move money: nothing to try.")
    return _account(name, merchant_id) if adapters[name].settings.per_merchant else adapters[name]


def _account(name: str, merchant_id: str | None) -> Adapter:
    from ..services.accounts import NoAccount
    from .context import open_core

    if merchant_id is None:
        raise click.UsageError(f"{name} has only merchants' own accounts; say whose, with --merchant-id.")
    accounts = open_core().accounts
    accounts.refresh()
    try:
        return accounts.adapter(name, merchant_id)
    except NoAccount as error:
        raise click.ClickException(f"Nothing to try: {error}.") from None


def _token_store(settings: Settings) -> TokenStore | None:
    """A token of our own could revoke the one that the workers are using."""
    if not settings.redis_url:
        return None
    return SharedTokens(RedisLink(settings.url("redis_url")), Vault(reveal(settings.secret_key)))


def _lines(exchanges: list[Exchange], answer: Answer) -> Iterator[str]:
    for exchange in exchanges:
        yield from _quoted(">", exchange.request)
        yield from _quoted("<", exchange.reply) if exchange.reply else ["< no reply", ""]
    yield f"Read as {answer.status}"
    fields = msgspec.to_builtins(answer)
    del fields["status"]
    if answer.amount_minor is not None and answer.currency:
        yield f"  amount: {format_money(fields.pop('amount_minor'), fields.pop('currency'))}"
    yield from (f"  {name}: {value}" for name, value in fields.items())


def _quoted(mark: str, message: Message) -> Iterator[str]:
    headers = [f"{name}: {value}" for name, value in message.headers.items()]
    yield from (f"{mark} {line}" for line in (message.line, *headers, *message.body.splitlines()))
    yield ""
