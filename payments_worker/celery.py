"""The Celery app: `celery -A payments_worker worker`, `beat`, `flower` and `call`."""

import os
import secrets
import sys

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


try:
    _settings = load_settings()
    app = create_app(_settings)
except ConfigurationError as error:
    sys.exit(f"Error: {error}")

app.conf.include = ["payments_worker_tasks"]
if "flower" in sys.argv:
    _guard_flower(_settings)


@signals.setup_logging.connect
def _use_our_logs(**_: object) -> None:
    configure_logs(_settings.log_level)
