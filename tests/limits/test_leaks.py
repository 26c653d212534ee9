"""Secrets and stored requests are planted, put to work, and then looked for wherever people can read."""

import json
import re
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlsplit

import redis
import requests

from payments_worker.transport.webhooks import signed_headers
from tests.limits.peers import peer
from tests.support.servers import execute
from tests.support.waiting import wait_for

NAMES = "gateway operator viewer key api_key callback events events_url apprise request alternate"
SECRET = {name: f"PLANTED-{name}-7f3a9c1e5b" for name in NAMES.split()}
CONTROL = "CONTROL-4d2e8a6f"
STORED = {
    "request": {"card": SECRET["request"]},
    "alternate_requests": {"van_b": {"card": SECRET["alternate"]}},
}
CONSOLE = "/ /search /search?reference=resent /focused /cases /providers /provider?name=van_a /settlement"


def whsec(name):
    return "whsec_" + b64encode(SECRET[name].encode()).decode()


def spellings(secret):
    """As it is, in hex, and in base64 at each of the three offsets."""
    raw = secret.encode()
    return [secret, raw.hex(), *(b64encode(b"x" * shift + raw).decode()[4:-4] for shift in range(3))]


def sightings(secrets, texts):
    return {
        (name, place): text[max(0, at - 150) : at + 80]
        for name, secret in secrets.items()
        for place, text in texts.items()
        for spelling in spellings(secret)
        if (at := text.find(spelling)) >= 0
    }


class Outside:
    """Providers, the event endpoint and the alert address. Every error quotes the request that it got."""

    def __init__(self):
        self.received = []

    def __call__(self, request, body):
        echo = f"{request.path} {request.headers} {body.decode()}"
        self.received.append(echo)
        if "/van_a/transactions/declined" in request.path:
            status, said = 200, {"transaction_id": "declined", "status": "FAILED", "code": "91"}
        elif request.command == "GET" and "/refused" not in request.path:
            status, said = 404, {"status": "NOT_FOUND"}
        else:
            status, said = (400 if "van_b" in request.path else 500), {"status": echo}
        return status, {}, [json.dumps(said | {"message": echo}).encode()]

    def got(self, name):
        return SECRET[name] in "".join(self.received)


def configure(system, address):
    def provider(name, **more):
        secrets = {"api_key": SECRET["api_key"], "callback_secret": whsec("callback")}
        return {"base_url": f"http://{address}/{name}", "idempotency_window": "24h", **secrets, **more}

    system.configure(
        log_level="debug",
        secret_key=SECRET["key"],
        tokens={
            "gateway": SECRET["gateway"],
            "operator": {"oncall": SECRET["operator"]},
            "viewer": {"support": SECRET["viewer"]},
        },
        events={"url": f"http://{address}/events?key={SECRET['events_url']}", "secret": whsec("events")},
        alerts={"teams": {"ops": f"json://{address}/{SECRET['apprise']}"}, "socket_timeouts": {"count": 1}},
        providers={
            "van_a": provider("van_a", resend_after="0s", compensate_with="van_b"),
            "van_b": provider("van_b", transport="requests"),
        },
    )


def drive(system, outside):
    """Gives the API's replies."""

    def send(method, path, status, token=SECRET["gateway"], **options):
        response = system.request(method, path, token, **options)
        assert response.status_code == status, response.text
        replies.append(f"{response.headers} {response.text}")

    def report(name, status, **fields):
        send("POST", "/v1/timeouts", status, json=system.fields(name, **STORED | fields))

    replies = []
    for name in ("resent", "declined", "refused"):
        report(name, 202, timeout_type="socket", order_id=CONTROL)
    report("resent", 409, amount_minor=1)
    report("bad", 422, amount_minor=SECRET["request"])
    report("bad", 422, request=SECRET["request"])
    report("bad", 422, request={SECRET["request"]: "\x00"})
    report("bad", 422, request={SECRET["request"] + "\ud800": 1, "card": [SECRET["request"]] * 9000})
    send("POST", "/v1/timeouts", 422, data=json.dumps(STORED)[:-1])
    send("POST", "/v1/timeouts/batch", 200, json=[STORED, [STORED], SECRET["request"]])
    attempt = {"amount_minor": 1, "currency": "EUR", "method_fingerprint": "c", "provider": "van_a"}
    send("POST", "/v1/payments/opened/attempts", 201, json=attempt | STORED)
    send("POST", "/v1/timeouts", 403, SECRET["viewer"], json=STORED)
    send("POST", "/v1/timeouts", 401, SECRET["gateway"] + "x", json=STORED)
    send("POST", "/v1/callbacks/van_a", 401, json=STORED)
    body = json.dumps({"transaction_id": "unknown", "status": "FAILED", "code": STORED, **STORED}).encode()
    headers = signed_headers([whsec("callback")], "msg_1", datetime.now(UTC), body)
    assert system.http.post(f"{system.url}/v1/callbacks/van_a", body, headers=headers).status_code == 200

    for name in ("api_key", "request", "alternate", "events_url", "apprise"):
        wait_for(lambda name=name: outside.got(name), timeout=40)
    for path in ["transactions/resent", "payments/declined", "events", "cases", "alerts", "routing"]:
        send("GET", f"/v1/{path}", 200)
    for path in ("/metrics", "/readyz", "/openapi.json"):
        send("GET", path, 200)
    return "\n".join(replies)


def pages(session, base, paths):
    responses = [session.get(base + path, timeout=30, allow_redirects=False) for path in paths]
    assert [each.url for each in responses if each.status_code not in (200, 303)] == []
    return "\n".join(each.text for each in responses)


def flower(system):
    session = requests.Session()
    session.trust_env, session.auth = False, ("oncall", SECRET["operator"])
    url = system.flower_url
    call = {"args": ["refused"], "kwargs": {"actor": "oncall", "reason": CONTROL}}
    session.post(f"{url}/api/task/async-apply/payments_worker.redrive", json=call).raise_for_status()
    wait_for(lambda: CONTROL in session.get(f"{url}/api/tasks").text)
    wait_for(lambda: "broker_url" in session.get(f"{url}/api/workers?refresh=1").text)
    workers = [f"/worker/{name}" for name in session.get(f"{url}/api/workers").json()]
    return pages(session, url, ["/", "/api/tasks", "/api/workers", "/broker", "/metrics", *workers])


def console(system):
    session, url = requests.Session(), f"{system.url}/console"
    session.trust_env = False
    csrf = re.search(r'name="csrf" value="(\w+)"', session.get(f"{url}/login").text)[1]
    refused = session.post(f"{url}/login", {"csrf": csrf, "token": SECRET["gateway"]})
    session.post(f"{url}/login", {"csrf": csrf, "token": SECRET["operator"]}).raise_for_status()
    paths = [*CONSOLE.split(), "/payment?id=resent", "/payment?id=declined"]
    return refused.text + str(session.cookies) + pages(session, url, paths)


def commands(system):
    good = (system.directory / "config.toml").read_text()
    (system.directory / "bad.toml").write_text(
        good.replace("api_key =", "apikey =").replace("json://", "jsn://").replace("secret_key", "secretkey")
    )
    runs = {
        "check": "payments-worker check",
        "show": "payments-worker show declined --json",
        "list": "payments-worker list --json",
        "status": "payments-worker status",
        "try": "payments-worker providers try van_a refused",
        "bad file": "PAYMENTS_WORKER_CONFIG=bad.toml payments-worker check",
        "bad address": 'DATABASE_URL="${DATABASE_URL}x" REDIS_URL="${REDIS_URL%/0}x/0" payments-worker check',
    }
    with ThreadPoolExecutor(2) as pool:
        done = dict(zip(runs, pool.map(lambda run: system.run("sh", "-c", run), runs.values()), strict=True))
    assert (done["bad file"].returncode, done["bad address"].returncode) == (1, 1)
    assert "Usage:" not in "".join(each.stderr for each in done.values())
    return {name: each.stdout + each.stderr for name, each in done.items()}


def tables(url):
    names = execute(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'payments_worker'")
    return str([execute(url, f"SELECT t::text FROM payments_worker.{name} t") for (name,) in names])


def keyspace(client):
    readers = {b"string": "GET", b"hash": "HGETALL", b"set": "SMEMBERS", b"list": "LRANGE", b"zset": "ZRANGE"}
    found = []
    for key in client.scan_iter():
        if reader := readers.get(client.type(key)):
            found.append((key, client.execute_command(reader, key, *(0, -1) * reader.endswith("RANGE"))))
    return str(found)


def broadcasts(listener):
    return str(list(iter(lambda: listener.get_message(), None)))


def test_no_secret_or_stored_request_can_be_read_anywhere(system):
    outside = Outside()
    with peer(outside) as address, redis.Redis.from_url(system.redis_url) as client:
        listener = client.pubsub()
        listener.psubscribe("*")
        configure(system, address)
        system.start("api", "worker", "beat", "flower")
        texts = {"api": drive(system, outside), "flower": flower(system), "console": console(system)}
        texts |= {"broadcasts": broadcasts(listener)} | commands(system)
        texts |= {"tables": tables(system.database_url), "redis": keyspace(client)}
        listener.close()
    texts |= {f"{name} log": system.log(name) for name in system.processes}
    texts["alerts"] = "".join(
        each.partition("\n\n")[2] for each in outside.received if SECRET["apprise"] in each
    )
    texts["events"] = "".join(each.partition("\n\n")[2] for each in outside.received if "/events?" in each)
    passwords = {
        "database": urlsplit(system.database_url).password,
        "redis": urlsplit(system.redis_url).password,
    }

    assert [place for place, text in texts.items() if not text.strip()] == []
    assert sightings(SECRET | passwords, texts) == {}
    # The same search does find what is not secret, and secrets where they belong.
    controlled = {place for _, place in sightings({"control": CONTROL}, texts)}
    assert controlled >= {"api", "flower", "console", "broadcasts", "show", "list", "tables"}
    assert (
        len(sightings(SECRET, {"config": (system.directory / "config.toml").read_text()})) == len(SECRET) - 2
    )
