"""Each secret rotates as docs/operations.md says. Two worlds on one database are two running processes."""

import json
from datetime import UTC, datetime

import pytest

from payments_worker.client.events import verify_event
from payments_worker.sandbox import Provider
from payments_worker.sandbox.options import Settings as SandboxSettings
from payments_worker.services.work.delivery import Deliveries
from payments_worker.transport.webhooks import signed_headers
from tests.support import config

OLD, NEW = config.EVENTS_SECRET, "whsec_YS1uZXctc2VjcmV0LWZvci10aGUtdGVzdHM="
RESENDS = {"van_a": {"idempotency_window": "24h"}}


@pytest.mark.parametrize(("sealer", "sender"), [(["old"], ["new", "old"]), (["new", "old"], ["old", "new"])])
def test_a_request_sealed_by_one_process_is_resent_by_another(make_world, sealer, sender):
    sealing = make_world(secret_key=sealer, providers=RESENDS)
    sending = make_world(secret_key=sender, providers=RESENDS)
    sealing.report("t", timeout_type="connection", request={"card": "x"})
    sending.run(seconds=1)
    assert (sending.state("t"), sending.van_a.ledger.status("t")) == ("SUCCESS", "SUCCESS")


def test_check_says_when_the_old_key_can_go(make_world, make_cli, sandbox):
    make_world(secret_key="old", providers=RESENDS).report("t", request={"card": "x"})
    urls = {name: {"base_url": sandbox.url} for name in ("van_a", "van_b")}
    cli = make_cli(secret_key=["new", "old"], providers=config.merged(RESENDS, urls))
    assert "Key 2 is needed by 1 of" in cli("check").stdout
    cli("resolve", "t", "--as", "success", "--reason", "seen at the provider")
    assert "Key 2 is needed by no" in cli("check").stdout


def test_old_and_new_tokens_both_work_until_the_old_is_removed(make_world):
    def accepted(*ages):
        tokens = {role: [f"{age}-{role}" for age in ages] for role in ("gateway", "operator", "viewer")}
        named = {"operator": {"oncall": tokens["operator"]}, "viewer": {"support": tokens["viewer"]}}
        api = make_world(tokens=tokens | named).api
        tried = [f"{age}-{role}" for age in ("new", "old") for role in tokens]
        return [api.get("/v1/cases", headers=config.bearer(each)).status_code for each in tried]

    assert accepted("new", "old") == [200] * 6
    assert accepted("new") == [200] * 3 + [401] * 3


def test_a_gateway_with_either_secret_verifies_our_events(make_world):
    world = make_world(events={"url": "http://gateway", "secret": [NEW, OLD]})
    world.clock.time = datetime.now(UTC)
    world.report("t")
    request = next(Deliveries(world.core).claim(1).jobs[0].operation)
    types = [verify_event(request.body, request.headers, secret)["type"] for secret in (OLD, NEW)]
    assert types == ["transaction.checking"] * 2


def test_callbacks_signed_with_either_secret_are_applied(make_world):
    world = make_world(providers={"van_a": {"callback_secret": [NEW, OLD]}})
    for name, secret in {"old": OLD, "new": NEW, "neither": config.CALLBACK_SECRET}.items():
        world.report(name)
        body = json.dumps({"transaction_id": name, "status": "FAILED", "code": "51"}).encode()
        world.api.post(
            "/v1/callbacks/van_a",
            content=body,
            headers=signed_headers([secret], name, datetime.now(UTC), body),
        )
    assert [world.state(each) for each in ("old", "new", "neither")] == ["FAILED", "FAILED", "TIMEOUT"]


def test_a_refused_api_key_decides_nothing_and_the_newest_is_used(make_world):
    before = make_world(providers={"van_a": {"api_key": "old"}})
    after = make_world(providers={"van_a": {"api_key": ["new", "old"]}})
    before.providers["van_a"] = after.providers["van_a"] = Provider(SandboxSettings(api_key="new"))
    before.seed("t")
    before.report("t")
    before.run(seconds=1)
    assert before.state("t") == "TIMEOUT"
    after.run(minutes=1)
    assert after.state("t") == "SUCCESS"
