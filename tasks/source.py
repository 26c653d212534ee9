"""Beat's poll of the gateway's own TIMEOUT rows."""

from payments_worker.services.backlog import source

from .base import every, housekeeping
from .process import core


@housekeeping
def poll_source() -> dict[str, int]:
    return source.poll(core, core.settings.source) if core.settings.source else {}


if core.settings.source:
    every(core.settings.source.every.total_seconds(), poll_source)
