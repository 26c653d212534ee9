"""For a gateway's own tests: clients that need no server, and signed events."""

from payments_worker.testing.clients import FakeAsyncClient, FakeClient
from payments_worker.testing.events import signed_event
from payments_worker.testing.server import FakeServer

__all__ = ["FakeAsyncClient", "FakeClient", "FakeServer", "signed_event"]
