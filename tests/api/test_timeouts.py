import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import quote

import pytest

from payments_worker.services.writing import apply


def post(world, transaction_id="t", **fields):
    return world.api.post("/v1/timeouts", content=json.dumps(world.fields(transaction_id) | fields))


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


def test_a_report_is_accepted_once_and_can_be_read_back_without_its_request(world):
    fields = {"currency": "eur", "request": {"card": "tok_4242"}, "order_id": 77, "lookup": {"seq": 12}}
    assert [post(world, **fields).status_code for _ in range(2)] == [202, 200]

    shown = world.api.get("/v1/transactions/t")

    assert "tok_4242" not in shown.text
    assert "request" not in shown.text
    expected = {
        "state": "TIMEOUT",
        "currency": "EUR",
        "order_id": "77",
        "lookup": {"seq": "12"},
        "focused": False,
    }
    assert shown.json().items() >= expected.items()
    assert shown.json()["next_action_at"] == "2027-01-04T09:00:00Z"


@pytest.mark.parametrize(
    "change",
    [{"amount_minor": 1}, {"currency": "USD"}, {"provider": "van_b"}, {"payment_id": "other"}],
    ids=str,
)
def test_the_same_id_with_other_facts_is_a_conflict(world, change):
    post(world)
    refused = post(world, **change)

    assert (refused.status_code, refused.headers["content-type"]) == (409, "application/problem+json")
    assert next(iter(change)) in refused.json()["detail"]


def test_one_id_under_many_payments_at_once_belongs_to_one(world):
    with ThreadPoolExecutor(8) as pool:
        verdicts = sorted(pool.map(lambda n: world.report("t", payment_id=f"p{n}").verdict, range(8)))

    assert verdicts == ["accepted"] + ["conflict"] * 7


BAD_FIELDS = [
    ("transaction_id", ""),
    ("transaction_id", ".."),
    ("transaction_id", "a\x00b"),
    ("transaction_id", "a\ud800"),
    ("transaction_id", "x" * 201),
    ("provider", "nobody"),
    ("amount_minor", True),
    ("amount_minor", 49.9),
    ("amount_minor", 4990.0),
    ("amount_minor", "4990"),
    ("amount_minor", -1),
    ("amount_minor", 2**63),
    ("currency", "EURO"),
    ("currency", "XXX"),
    ("timeout_type", "slow"),
    ("sent_at", "2027-01-04T09:00:00"),
    ("sent_at", "2027-03-01T09:00:00Z"),
    ("sent_at", "9999-12-31T23:59:59-23:00"),
    ("sent_at", 1798879265),
    ("metadata", {"note": "a\x00b"}),
    ("metadata", {"a\ud800": 1}),
    ("metadata", {"n": float("nan")}),
    ("metadata", nested(40)),
    ("metadata", {"big": "x" * 70_000}),
    ("request", ["not", "an", "object"]),
    ("alternate_requests", {"nobody": {}}),
    ("paymentid", "misspelt"),
]


def test_a_bad_report_is_refused_by_the_name_of_its_field(world):
    for field, value in BAD_FIELDS:
        refused = world.api.post("/v1/timeouts", content=json.dumps(world.fields("t") | {field: value}))
        assert (refused.status_code, field in refused.json()["detail"]) == (422, True), (field, refused.text)
    assert world.events() == []


def test_a_refusal_never_quotes_the_request(world):
    assert "tok_4242" not in post(world, request={"card": "tok_4242\x00"}).text


def test_a_clock_that_runs_ahead_cannot_stretch_a_keys_life(world):
    post(world, sent_at=(world.clock.time + timedelta(hours=9)).isoformat())

    assert world.transaction("t").sent_at == world.clock.time


def test_bodies_past_the_limits_are_refused(world):
    def status(path, content):
        return world.api.post(path, content=content).status_code

    assert (
        status("/v1/timeouts", b"{")
        == status("/v1/timeouts", b"\xff")
        == status("/v1/timeouts", b"[]")
        == 422
    )
    assert status("/v1/timeouts", b"[" * 500_000) == status("/v1/timeouts", b"9" * 500_000) == 422
    assert status("/v1/timeouts", b" " * (2**20 + 1)) == 413
    assert status("/v1/timeouts", (b" " * 65536 for _ in range(17))) == 413
    assert status("/v1/callbacks/van_a", b" " * (2**20 + 1)) == 413
    assert status("/v1/timeouts/batch", b" " * (2**24 + 1)) == 413
    assert status("/v1/timeouts/batch", json.dumps([{}] * 1001)) == 413
    assert status("/v1/timeouts/batch", b"{}") == 422


def test_each_report_of_a_batch_gets_its_own_result(world):
    reports = [world.fields("a"), 7, world.fields("a"), world.fields("a", amount_minor=1), world.fields("b")]

    results = world.api.post("/v1/timeouts/batch", json=reports).json()["results"]

    assert [each["status"] for each in results] == [202, 422, 200, 409, 202]


def test_a_row_that_cannot_be_decided_blocks_no_other(world, monkeypatch):
    def decide(payment, command, context, real=apply.decide):
        if payment.id == "t7":
            raise ZeroDivisionError
        return real(payment, command, context)

    monkeypatch.setattr(apply, "decide", decide)
    reports = [world.fields(f"t{number}") for number in range(20)]

    results = world.api.post("/v1/timeouts/batch", json=reports).json()["results"]

    assert [each["status"] for each in results] == [202] * 7 + [500] + [202] * 12
    assert len(world.events()) == 19


@pytest.mark.parametrize(
    "name", ["a/b", "../x", "a/cancel", "50%", "주문 1", "a?b#c", "'; DROP TABLE x; --", 'a\\"b']
)
def test_an_id_is_only_ever_text(world, name):
    world.seed(name)
    assert post(world, name).status_code == 202
    world.run(seconds=1)

    assert world.api.get(f"/v1/transactions/{quote(name, safe='')}").json()["state"] == "SUCCESS"
    assert [call.transaction_id for call in world.van_a.ledger.calls()] == [name]
