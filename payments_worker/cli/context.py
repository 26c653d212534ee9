"""What a command needs before it can start."""

import click

from ..services.core import Core
from ..settings import load_settings
from ..telemetry.logs import configure_logs
from ..wiring import build_core


def open_core(log_level: str | None = "error") -> Core:
    """Closed when the command ends, which also sends its last wake-ups. None logs at the configured level."""
    settings = load_settings()
    configure_logs(log_level or settings.log_level)
    core = build_core(settings)
    click.get_current_context().call_on_close(core.close)
    return core
