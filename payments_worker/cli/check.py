"""`payments-worker check`."""

from collections.abc import Iterator

import click

from ..services.checking.checks import run_checks
from ..services.checking.findings import Finding, Level
from ..settings import ConfigurationError
from ..settings.root import config_path
from . import output
from .context import open_core

_STYLES = {Level.OK: "green", Level.WARNING: "yellow", Level.FAILED: "bold red"}


@click.command()
@click.option("--strict", is_flag=True, help="Count warnings as failures.")
@output.json_option
def check(strict: bool, as_json: bool) -> None:
    """Validate the configuration, and reach every server. Sends no request to a provider."""
    findings = list(_findings())
    is_ok = all(each.level is Level.OK or (each.level is Level.WARNING and not strict) for each in findings)
    if as_json:
        output.print_json({"ok": is_ok, "checks": findings})
    else:
        rows = [(output.styled(each.level, _STYLES[each.level]), each.name, each.detail) for each in findings]
        output.print_table(("Result", "Check", "Detail"), rows, header=False)
    click.get_current_context().exit(0 if is_ok else 1)


def _findings() -> Iterator[Finding]:
    try:
        core = open_core()
    except ConfigurationError as error:
        yield Finding("configuration", Level.FAILED, str(error))
        return
    yield Finding("configuration", Level.OK, f"Valid, from {config_path() or 'the environment alone'}.")
    yield from run_checks(core)
