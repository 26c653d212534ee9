import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from ..launcher.interrupts import uninterrupted, until_interrupted
from ..launcher.listeners import web_addresses
from ..launcher.supervision import GRACE_SECONDS
from ..settings import Settings, load_settings
from ..settings.embedded import announced, embedded_home
from ..settings.root import DEFAULT_CONFIG, config_path
from ..telemetry.logs import configure_logs


@click.command()
@click.option("--embedded", is_flag=True, help="Start PostgreSQL and Redis too, with lasting data.")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --embedded: where the data is kept. [default: a directory for this configuration file]",
)
@click.option(
    "--workers", type=click.IntRange(1, 64), default=1, show_default=True, help="Inquiry worker processes."
)
@click.option("--flower/--no-flower", default=True, help="Whether to run Flower.")
def up(embedded: bool, data_dir: Path | None, workers: int, flower: bool) -> None:
    """Migrate, then run the API, the workers, beat and Flower until stopped."""
    if data_dir and not embedded:
        raise click.UsageError("--data-dir is for the embedded servers; add --embedded.")
    with uninterrupted():
        from ..launcher import system

        settings = load_settings(find_embedded=False)
        system.refuse_unusable(settings, flower)
    with until_interrupted(), suppress(KeyboardInterrupt), ExitStack() as stack:
        if embedded:
            settings = stack.enter_context(_on_embedded_servers(settings, data_dir))
        supervisor = stack.enter_context(system.running(settings, workers, flower, sys.stderr.buffer))
        configure_logs(settings.log_level)
        stack.callback(click.echo, f"Stopping. Calls under way get up to {GRACE_SECONDS} s.")
        silent = system.wait_until_ready(supervisor, settings, flower)
        _greet(settings, web_addresses(settings, flower), silent)
        supervisor.watch()


@contextmanager
def _on_embedded_servers(configured: Settings, data_dir: Path | None) -> Iterator[Settings]:
    from ..launcher import system

    config = config_path() or DEFAULT_CONFIG
    directory = data_dir or embedded_home(config)
    with system.embedded_servers(directory) as urls, announced(config, urls):
        click.echo(f"PostgreSQL and Redis keep their data in {directory}")
        if configured.database_url or configured.redis_url:
            click.echo(
                "Your DATABASE_URL and REDIS_URL are not used. Unset them for other commands to follow."
            )
        else:
            click.echo(f"`status`, `show` and the other commands find them through {config.absolute()}")
        yield load_settings()


def _greet(settings: Settings, addresses: dict[str, str], silent: list[str]) -> None:
    click.echo(
        f"No answer yet from {', '.join(silent)}; see the logs." if silent else "payments-worker is up."
    )
    click.echo(f"  API      {addresses['api']}")
    click.echo(f"  Console  {addresses['api']}/console (log in with an operator's or a viewer's token)")
    if "flower" in addresses:
        click.echo(f"  Flower   {addresses['flower']} (log in with an operator's name and token)")
    if not settings.providers:
        click.echo("No provider is configured. `payments-worker init` writes a configuration to start from.")
