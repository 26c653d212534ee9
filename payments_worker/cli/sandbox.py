"""`payments-worker sandbox`: a provider that misbehaves on demand."""

import signal
from contextlib import suppress
from typing import Any, get_args

import click

from payments_worker.sandbox import Faults, SandboxError, SandboxServer
from payments_worker.sandbox.options import Outage

_SECONDS: dict[str, Any] = {"type": click.FloatRange(min=0), "metavar": "SECONDS"}


def _read_faults(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, object]:
    faults: dict[str, object] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if name not in Faults.__struct_fields__ or not value:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE with a fault's name; --help lists them.")
        faults[name] = value.split(",") if name == "decline_codes" else click.FLOAT(value)
    return faults


@click.command(epilog=f"Faults: {', '.join(Faults.__struct_fields__)}.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, needs an API key.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8900, show_default=True, help="0: any free one."
)
@click.option("--seed", type=int, help="The same seed gives each transaction id the same faults.")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_faults,
    help="A rate from 0 to 1 (reply_lost=0.1) or a duration (slow_seconds=5). May be repeated.",
)
@click.option("--api-key", envvar="SANDBOX_API_KEY", show_envvar=True, help="Require this bearer token.")
@click.option("--callback-url", help="Where to post outcomes.")
@click.option("--callback-secret", envvar="SANDBOX_CALLBACK_SECRET", show_envvar=True, help="whsec_...")
@click.option("--latency", "latency_seconds", **_SECONDS, help="Added to every reply.")
@click.option("--hang", "hang_seconds", **_SECONDS, help="How long an unanswered call is held open.")
@click.option(
    "--key-lifetime", "key_lifetime_seconds", **_SECONDS, help="Of idempotency keys; 0 ignores them."
)
@click.option("--lookup-horizon", "lookup_horizon_seconds", **_SECONDS, help="Older ones are not found.")
@click.option("--reversal-deadline", "reversal_deadline_seconds", **_SECONDS, help="Later ones are refused.")
@click.option("--hold-lifetime", "hold_lifetime_seconds", **_SECONDS, help="Older holds expire.")
@click.option("--lookup-blind", is_flag=True, help="Inquiries find nothing.")
@click.option("--inquiry/--no-inquiry", default=True, help="Whether there is an inquiry endpoint.")
@click.option("--outage", type=click.Choice(get_args(Outage)), help="Start in an outage.")
def sandbox(**options: Any) -> None:
    """Run a payment provider that misbehaves on demand. Its ledger is kept in memory."""
    try:
        server = SandboxServer(**{name: value for name, value in options.items() if value is not None})
    except SandboxError as error:
        raise click.ClickException(f"{error}\n`payments-worker sandbox --help` lists the options.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), server:
        click.echo(f"Sandbox provider listening on {server.url}")
        server.wait()
        raise click.ClickException("The sandbox stopped on the error above.")
