"""Beat's pull of providers' settlements."""

from payments_worker.services.settlement import pull

from .base import every, housekeeping
from .process import core


@housekeeping
def pull_settlements() -> dict[str, list[str]]:
    return pull.pull_due(core)


every(300, pull_settlements)
