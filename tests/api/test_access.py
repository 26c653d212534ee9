import re

from fastapi.testclient import TestClient
from limits import RateLimitItemPerMinute

from payments_worker.api.app import create_app
from payments_worker.launcher.embedded import free_port
from payments_worker.settings import Settings
from payments_worker.wiring import build_core
from tests.support import config

OPEN = ("/healthz", "/readyz", "/v1/callbacks/{provider}", "/v1/callbacks/{provider}/{merchant_id}")


def guarded_routes(world):
    paths = world.api.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path not in OPEN]
    assert len(routes) >= 9
    return [(method, re.sub(r"\{.*?\}", "x", path)) for method, path in routes]


def test_every_route_refuses_a_missing_or_unknown_token(world):
    for method, path in guarded_routes(world):
        for header in ("", "Bearer", "Bearer wrong", f"Basic {config.GATEWAY}"):
            refused = world.api.request(method, path, content=b"{", headers={"Authorization": header})
            assert (refused.status_code, refused.json()["status"]) == (401, 401), (method, path)


def test_only_the_gateway_writes_and_operators_may_cancel(world):
    for method, path in guarded_routes(world):
        for token in (config.VIEWER, config.OPERATOR):
            is_operators = path.endswith(("/cancel", "/release")) or "/accounts/" in path
            allowed = method == "get" or (token == config.OPERATOR and is_operators)
            status = world.api.request(method, path, json={}, headers=config.bearer(token)).status_code
            assert (status == 403) != allowed, (method, path, token)


def test_an_operators_cancel_records_the_actor(world):
    world.report("t")
    world.api.post("/v1/payments/t/cancel", headers=config.bearer(config.OPERATOR))

    assert ("cancelled", "oncall") in [(each.action, each.actor) for each in world.transaction("t").history]


def client(database_url, redis_url):
    providers = {"van_a": config.provider("http://van_a")}
    settings = Settings(**config.BASE, database_url=database_url, redis_url=redis_url, providers=providers)
    return TestClient(create_app(build_core(settings)), headers=config.bearer(config.GATEWAY))


def test_without_postgresql_nothing_is_acknowledged(world, redis_url):
    api = client(f"postgres://nobody:secret@127.0.0.1:{free_port()}/none", redis_url)

    refused = api.post("/v1/timeouts", json=world.fields("t"))

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert (api.get("/healthz").status_code, api.get("/readyz").status_code) == (200, 503)


def test_before_migrating_we_are_not_ready(database_url, redis_url):
    assert client(database_url, redis_url).get("/readyz").status_code == 503


def test_callbacks_past_the_rate_limit_are_asked_to_come_back(world, monkeypatch):
    monkeypatch.setattr("payments_worker.api.evidence.CALLBACK_RATE_MAX", RateLimitItemPerMinute(2))

    assert [world.callback("t", "SUCCESS").status_code for _ in range(3)] == [200, 200, 429]
    assert world.callback("t", "SUCCESS", provider="van_b").status_code == 200
