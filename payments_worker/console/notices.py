"""What is held back or overridden, which the overview and the providers' pages all show."""

from typing import NamedTuple

from ..services import restores
from ..services.core import Core
from ..services.operating.status import describe_interrupted
from ..services.work import holds
from ..store import continuity, modes
from ..store.settlement import runs


class Notices(NamedTuple):
    restored: str | None
    # Each with its provider.
    holds: list[tuple[str, str]]
    interrupted: list[tuple[str, str]]
    overrides: dict[str, modes.Switch]


def read(core: Core) -> Notices:
    restored_at = continuity.restored_at(core.database)
    return Notices(
        restored=restores.describe(restored_at) if restored_at else None,
        holds=[(each.provider, holds.describe(each)) for each in holds.lasting(core)],
        interrupted=[
            (each.provider, describe_interrupted(each)) for each in runs.interrupted_runs(core.database)
        ],
        overrides=modes.overrides(core.database),
    )
