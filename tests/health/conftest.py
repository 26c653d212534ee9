import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from payments_worker.domain.model import Queue
from payments_worker.services.inbound import intake
from payments_worker.services.monitoring import liveness, watch
from payments_worker.services.work import sweep


class Watched:
    """A world in which beat and the workers' heartbeats run too."""

    def __init__(self, world):
        self.world = world

    def __getattr__(self, name):
        return getattr(self.world, name)

    def live(self, seconds, every=5):
        for _ in range(seconds // every):
            self.world.run(seconds=every)
            self.tick()

    def tick(self):
        liveness.beat(self.core, [each.value for each in Queue])
        sweep.sweep(self.core)
        watch.watch(self.core)
        self.core.policies.refresh(self.clock.time)

    def skip(self, **duration):
        self.clock.time += timedelta(**duration)
        self.tick()

    def storm(self, prefix, count, arrived=True, **fields):
        names = [f"{prefix}{index}" for index in range(count)]
        for name in names if arrived else ():
            self.seed(name, fields.get("provider", "van_a"))
        intake.report_timeouts(self.core, [self.fields(name, **fields) for name in names])
        return names

    def alerts(self):
        found = self.api.get("/v1/alerts").json()["alerts"]
        return {(each["rule"], each["provider"], each["team"]) for each in found}

    def rules(self):
        return {rule for rule, _, _ in self.alerts()}

    def route(self, provider="van_a"):
        return self.api.get("/v1/routing").json()["providers"][provider]


@pytest.fixture
def make_watched(make_world):
    return lambda **settings: Watched(make_world(**settings))


@pytest.fixture
def watched(make_watched):
    return make_watched()


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        refused = self.path in self.server.refusing
        if not refused:
            self.server.messages.append((self.path, message))
        self.send_response(500 if refused else 200)
        self.end_headers()
        # Slack answers so.
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.messages, self.refusing = [], set()

    def url(self, path):
        return f"json://127.0.0.1:{self.server_port}{path}"

    def titles(self, path):
        return [message["title"] for at, message in self.messages if at == path]


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
