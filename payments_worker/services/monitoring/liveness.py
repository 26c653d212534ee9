"""Whether the sweep and the workers are running."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from ...domain.model import Queue
from ...store import heartbeats
from ..core import Core
from ..work.sweep import sweep_every

# Any of our processes is running, and since when that has been so without a break.
_ALIVE, _STARTED = "alive", "started"
# A worker is running, and has no connection to the broker.
_BROKER_LOST = "broker_lost"


class Heartbeat(Struct):
    # "sweep", or the name of a queue, for the workers that take from it.
    name: str
    at: datetime | None
    silent: bool


def silent_after(core: Core) -> timedelta:
    return core.settings.alerts.silent_after or max(6 * sweep_every(core), timedelta(seconds=10))


def beat(core: Core, queues: Iterable[str] = (), *, has_broker: bool = True) -> None:
    """This process is alive, and works on these queues."""
    now, alive_at = core.clock.now(), heartbeats.read_all(core.database).get(_ALIVE)
    # After a full stop, or a time without PostgreSQL, nobody has had the chance to be heard yet.
    restarted = alive_at is None or now - alive_at > silent_after(core)
    marks = {_ALIVE: True, _STARTED: restarted, _BROKER_LOST: not has_broker}
    heartbeats.record(core.database, [*queues, *(name for name, holds in marks.items() if holds)], now)


def is_broker_lost(core: Core) -> bool:
    """Whether a worker has lately said so."""
    lost_at = heartbeats.read_all(core.database).get(_BROKER_LOST)
    return lost_at is not None and core.clock.now() - lost_at <= silent_after(core)


def read(core: Core) -> list[Heartbeat]:
    now, limit, heard = core.clock.now(), silent_after(core), heartbeats.read_all(core.database)
    started_at = heard.get(_STARTED, now)

    def is_silent(at: datetime | None) -> bool:
        return now - at > limit if at and at >= started_at else now - started_at > 2 * limit

    queues = [each.value for each in Queue if each is not Queue.EVENTS or core.settings.events.url]
    return [
        Heartbeat(name, heard.get(name), is_silent(heard.get(name))) for name in (heartbeats.SWEEP, *queues)
    ]
