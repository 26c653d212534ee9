"""Every test that takes `connect` or `transport` runs on both transports: they share one contract."""

import threading
from contextlib import ExitStack, closing

import pytest

from payments_worker.settings.connection import Connection
from payments_worker.transport.drivers import open_transport
from tests.transport.peers import Peer


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(*acts, tls=None):
            peer = stack.enter_context(Peer(acts, tls))
            threading.Thread(target=peer.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(peer.shutdown)
            return peer

        yield start


@pytest.fixture(params=["aiohttp", "requests"])
def connect(request):
    with ExitStack() as stack:
        yield lambda **keys: stack.enter_context(
            closing(open_transport(Connection(transport=request.param, **keys)))
        )


@pytest.fixture
def transport(connect):
    return connect()
