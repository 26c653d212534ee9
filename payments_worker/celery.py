"""The Celery app: `celery -A payments_worker worker`, `beat`, `flower` and `call`."""

import argparse
import os
import secrets
import sys

import click
from celery import signals

from .runtime.broker import create_app
from .settings import ConfigurationError, Settings, load_settings
from .telemetry.logs import configure_logs


def _guard_flower(settings: Settings) -> None:
    """Left alone, Flower listens everywhere with no login. Any login can call tasks, so only operators."""
    logins = [f"{name}:{token}" for token, role, name in settings.tokens.holders() if role == "operator"]
    os.environ.setdefault("FLOWER_ADDRESS", settings.flower.host)
    os.environ.setdefault("FLOWER_PORT", str(settings.flower.port))
    if not any(each.startswith("--auth") for each in sys.argv) and "FLOWER_AUTH" not in os.environ:
        usable = [login for login in logins if "," not in login] or [f"nobody:{secrets.token_urlsafe()}"]
        os.environ.setdefault("FLOWER_BASIC_AUTH", ",".join(usable))


def _refuse_unusable_options(settings: Settings) -> None:
    """Celery would take these, and then hang, block or ignore them."""
    context = click.get_current_context(silent=True)
    if context is None or context.find_root().command.name != "celery":
        return
    root = context.find_root()
    is_typed = root.get_parameter_source("broker") is click.core.ParameterSource.COMMANDLINE
    if is_typed and root.params["broker"] != settings.url("broker_url"):
        raise ConfigurationError(
            "-b cannot be used: the API publishes too, so set BROKER_URL for every process"
        )
    if root.invoked_subcommand != "worker":
        return
    # As typed: Celery turns an explicit prefork into our default.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-P", "--pool", default="threads")
    parser.add_argument("--autoscale")
    given, _ = parser.parse_known_args(sys.argv[sys.argv.index("worker") :] if "worker" in sys.argv else [])
    if given.pool != "threads":
        raise ConfigurationError(
            f"the {given.pool} pool cannot be used: tasks share their process's calls and batches, "
            "which needs threads. Leave --pool out, and start more workers to use more cores"
        )
    if given.autoscale:
        raise ConfigurationError(
            "--autoscale cannot be used: the threads pool has a fixed size, and more threads would "
            "make no more calls. Scale the number of workers on payments_worker_overdue_seconds"
        )


try:
    _settings = load_settings()
    _refuse_unusable_options(_settings)
    app = create_app(_settings)
except ConfigurationError as error:
    sys.exit(f"Error: {error}")

app.conf.include = ["payments_worker_tasks"]
if "flower" in sys.argv:
    _guard_flower(_settings)


@signals.setup_logging.connect
def _use_our_logs(**_: object) -> None:
    configure_logs(_settings.log_level)
