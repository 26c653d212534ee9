"""A worker process's drains: one for each lane, on one transport for each peer."""

import threading

from ...domain.model import Queue
from ...runtime.drain import Drain, Slots
from ...runtime.wakeups import Wakeup
from ...store.work import Lane
from ...transport.drivers import open_transport
from ...transport.messages import Transport
from ..core import Core
from .calls import ProviderCalls
from .delivery import Deliveries


class Drains:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lock = threading.Lock()
        self._drains: dict[Lane, Drain] = {}
        self._peers: dict[str, tuple[Transport, Slots]] = {}
        self._stopping = False

    def run(self, lane: Lane) -> dict[str, object]:
        self._core.waker.woken(Wakeup(*lane))
        # By a clock that lags the waker's, the work would not be due yet.
        self._core.clock.catch_up()
        with self._lock:
            if lane not in self._drains:
                self._drains[lane] = self._open(lane)
            drain = self._drains[lane]
        if self._stopping:
            drain.stop()
        return drain.run()

    def stop(self) -> None:
        # Runs in a signal handler, so it takes no lock.
        self._stopping = True
        for drain in list(self._drains.values()):
            drain.stop()

    def close(self) -> None:
        self.stop()
        for drain in self._drains.values():
            drain.join()
        for transport, _ in self._peers.values():
            transport.close()

    def _open(self, lane: Lane) -> Drain:
        core, events = self._core, lane.queue is Queue.EVENTS
        connection = core.settings.events if events else core.adapters[lane.provider].settings
        if lane.provider not in self._peers:
            self._peers[lane.provider] = (open_transport(connection), Slots(connection.max_in_flight))
        return Drain(Deliveries(core) if events else ProviderCalls(core, lane), *self._peers[lane.provider])
