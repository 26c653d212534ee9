import socket
import threading
from datetime import UTC, datetime

import pytest
import uvicorn

from payments_worker.api.app import create_app
from tests.support import config


@pytest.fixture
def served(make_world):
    """A world that starts at the present, with the real API at `url`."""
    world = make_world(events={"url": "http://gateway/hooks", "secret": config.EVENTS_SECRET})
    world.started_at = world.clock.time = datetime.now(UTC)
    server = uvicorn.Server(uvicorn.Config(create_app(world.core), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        world.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield world
        server.should_exit = True
        thread.join()
