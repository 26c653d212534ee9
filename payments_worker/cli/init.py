import base64
import os
import re
import secrets
import shlex
from importlib.resources import files
from pathlib import Path

import click

from ..settings.root import CONFIG_VARIABLE, DEFAULT_CONFIG

_NEXT_STEPS = """\
To try it, run each of these in a terminal of its own:

  payments-worker sandbox
  payments-worker up --embedded

Then make a charge, report it as timed out, and see what became of it:

  curl 127.0.0.1:8900/transactions -d '{"transaction_id": "order-1", "amount_minor": 4990, "currency": "EUR"}'
  curl 127.0.0.1:8000/v1/timeouts -H "Authorization: Bearer $(awk -F'"' '/^gateway/ {print $2}' CONFIG)" \\
    -H 'Content-Type: application/json' -d '{"transaction_id": "order-1", "provider": "sandbox",
    "amount_minor": 4990, "currency": "EUR", "timeout_type": "read", "sent_at": "'$(date -u +%FT%TZ)'"}'
  payments-worker show order-1"""


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path), default=DEFAULT_CONFIG)
@click.option("--procfile", is_flag=True, help="Write a Procfile beside it.")
@click.option("--supervisord", is_flag=True, help="Write supervisord.conf beside it.")
def init(path: Path, procfile: bool, supervisord: bool) -> None:
    """Write a configuration with fresh secrets, by default to ./payments-worker.toml."""
    extras = [name for name, wanted in (("Procfile", procfile), ("supervisord.conf", supervisord)) if wanted]
    for name in extras:
        _create(path.with_name(name), _template(name), 0o644, "Move it away first")
        click.echo(f"Wrote {path.with_name(name)}.")
    if extras and path.exists():
        return
    text = re.sub(
        r'"(whsec_)?\.\.\."', lambda match: f'"{_fresh_secret(match[1])}"', _template("template.toml")
    )
    _create(path, text, 0o600, "Name another path")
    click.echo(f"Wrote {path}, which only you can read. Keep it out of version control.")
    if path != Path(os.environ.get(CONFIG_VARIABLE) or DEFAULT_CONFIG):
        click.echo(f"To use it: export {CONFIG_VARIABLE}={shlex.quote(str(path.absolute()))}")
    click.echo(_NEXT_STEPS.replace("CONFIG", shlex.quote(str(path))))


def _template(name: str) -> str:
    # In the source tree, these are links to the files that the repository shows.
    return files(__package__).joinpath(name).read_text("utf-8")


def _create(path: Path, text: str, mode: int, if_taken: str) -> None:
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
    except FileExistsError:
        raise click.ClickException(f"{path} exists, and is left as it is. {if_taken}.") from None
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}. Name another path.") from None


def _fresh_secret(webhook_prefix: str | None) -> str:
    if webhook_prefix:
        return webhook_prefix + base64.b64encode(secrets.token_bytes(32)).decode()
    return secrets.token_hex(32)
