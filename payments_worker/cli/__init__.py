"""The `payments-worker` command."""

from pkgutil import resolve_name
from typing import Any

import click

from ..launcher.interrupts import uninterrupted

# Each is imported only when it is run, so that no command waits for another's libraries.
COMMANDS = {
    "demo": "demo:demo",
    "init": "init:init",
    "up": "up:up",
    "migrate": "migrate:migrate",
    "reconcile": "reconcile:reconcile",
    "api": "api:api",
    "import": "imports:import_",
    "sandbox": "sandbox:sandbox",
    "providers": "providers:providers",
    "accounts": "accounts:accounts",
    "check": "check:check",
    "status": "status:status",
    "list": "listing:list_transactions",
    "show": "show:show",
    "redrive": "bulk:redrive",
    "resolve": "bulk:resolve",
    "resume": "resume:resume",
    "cases": "cases:cases",
    "events": "events:events",
    "actions": "audit:actions",
    "observed": "audit:observed",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # Some libraries swallow a Ctrl-C that comes while they load, or turn it into another error.
        with uninterrupted():
            return resolve_name(f"{__name__}.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            # Imported late, as it loads every layer.
            from .errors import explain

            if message := explain(error):
                raise click.ClickException(message) from None
            raise


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="payments-worker")
def main() -> None:
    """Find out what became of timed-out payments, put it right, and tell the gateway."""
