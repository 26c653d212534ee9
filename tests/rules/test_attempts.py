"""Rule 9: the gate, compensation and renewals."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from payments_worker.domain.model import State
from payments_worker.services.operating import operators

ALTERNATE = {"van_b": {"card": "tok"}}
DAY = 86400


@pytest.fixture
def paired(make_world):
    def make(van_a=None, van_b=None):
        van_a = {"compensate_with": ["van_b"], **(van_a or {})}
        return make_world(providers={"van_a": van_a, "van_b": van_b or {}})

    return make


def decline(world, code, payment_id="p", **fields):
    opened = world.attempt(payment_id, **fields).json()
    world.tell(opened["transaction_id"], "FAILED", opened["provider"], code=code)
    return opened


def test_an_unknown_blocks_a_retry(world):
    world.seed("p:1")
    world.report("p:1", payment_id="p")

    refused = world.attempt("p")
    assert (refused.status_code, refused.json()["state"]) == (409, "blocked")
    operators.redrive(world.core, ["p:1"], "oncall", None)
    world.run(seconds=1)
    assert world.attempt("p", method_fingerprint="card-2").json()["state"] == "authorised"
    assert len(world.van_a.ledger.movements()) == 1


def test_twenty_concurrent_attempts_open_one(world):
    assert world.api
    with ThreadPoolExecutor(20) as pool:
        statuses = sorted(each.status_code for each in pool.map(lambda _: world.attempt("p"), range(20)))

    assert statuses == [201] + [409] * 19
    assert len(world.payment("p").transactions) == 1


def test_the_same_idempotency_key_gets_the_same_attempt(world):
    key = {"Idempotency-Key": "click-1"}
    first, again = world.attempt("p", key), world.attempt("p", key)

    assert (again.status_code, again.json()) == (201, first.json())
    assert world.attempt("p", key, amount_minor=1).status_code == 409


def test_a_soft_decline_gets_a_new_key_on_an_untried_provider_within_the_budget(world):
    first = decline(world, "51")
    assert world.payment("p").state == "open"
    second = decline(world, "51")

    assert (first["idempotency_key"], second["idempotency_key"]) == ("p:1", "p:2")
    assert {first["provider"], second["provider"]} == {"van_a", "van_b"}
    assert world.attempt("p").json()["state"] == "failed"
    assert world.attempt("p", method_fingerprint="card-2").status_code == 201


def test_a_hard_decline_bars_the_method_for_that_merchant_for_good(world):
    decline(world, "43", merchant_id="m1")

    assert world.attempt("p", merchant_id="m1").json()["state"] == "needs_new_method"
    assert world.attempt("q", merchant_id="m1").status_code == 409
    assert world.attempt("q", merchant_id="m2").status_code == 201
    assert world.attempt("p", merchant_id="m1", method_fingerprint="card-2").status_code == 201


def test_customer_action_waits_for_the_customer(world):
    decline(world, "1A")

    assert (world.payment("p").state, world.payment("p").next_action) == ("awaiting_customer", "ask_customer")
    assert world.attempt("p").status_code == 201


def test_no_attempt_after_a_cancel_or_for_another_amount(world):
    decline(world, "51")
    assert "4990 EUR" in world.attempt("p", amount_minor=5).json()["detail"]

    world.api.post("/v1/payments/p/cancel")

    assert world.attempt("p").json()["state"] == "cancelled"


def test_an_attempt_that_is_never_reported_times_out_by_itself(world):
    world.attempt("p", provider="van_a")
    world.seed("p:1")
    world.run(seconds=27)
    assert (world.state("p:1"), world.payment("p").state) == ("PENDING", "attempting")

    world.run(seconds=2)

    assert world.events("p:1") == ["checking", "succeeded"]


def test_an_opened_attempt_can_be_reported_without_naming_its_payment(world):
    world.attempt("p", provider="van_a")

    assert [world.report("p:1").verdict for _ in range(2)] == ["accepted", "repeated"]
    assert world.payment("p").state == "blocked"


def test_two_reported_attempts_are_both_recorded_and_one_is_reversed(world):
    for name in ("p:1", "p:2"):
        world.seed(name)
        assert world.report(name, payment_id="p").verdict == "accepted"

    world.run(minutes=1)

    assert sorted(world.van_a.ledger.standing(name) for name in ("p:1", "p:2")) == [0, 1]


def test_a_soft_decline_is_compensated_with_doubled_timeouts(paired):
    world = paired()
    world.seed("p:1", status="FAILED", code="91")
    world.report("p:1", payment_id="p", alternate_requests=ALTERNATE)
    world.record(world.call(world.claim()))

    sending = world.claim("van_b")
    assert [(job.connect_seconds, job.read_seconds) for job in sending[1]] == [(6, 40)]
    world.record(world.call(sending))

    assert world.transaction("p:2").previous_transaction_id == "p:1"
    assert (world.payment("p").state, world.van_b.ledger.standing("p:2")) == ("authorised", 1)


@pytest.mark.parametrize(
    ("seed", "van_a", "van_b"),
    [
        ({"status": "FAILED", "code": "43"}, {}, {}),
        ({"status": "FAILED", "code": "54"}, {}, {}),
        ({"status": "REVERSED"}, {}, {}),
        ({"status": "PROCESSING"}, {}, {}),
        (None, {"resend_within": "5m"}, {}),
        (None, {"mode": "observe"}, {}),
        (None, {}, {"mode": "observe"}),
        (None, {}, {"mode": "paused"}),
    ],
    ids=[
        "hard",
        "customer",
        "voided by the gateway",
        "unknown",
        "too late",
        "observe",
        "observe b",
        "paused b",
    ],
)
def test_no_compensation(paired, seed, van_a, van_b):
    world = paired(van_a, van_b)
    if seed:
        world.seed("t", **seed)
    world.report("t", alternate_requests=ALTERNATE)
    world.run(hours=1)

    assert len(world.payment("t").transactions) == 1
    assert world.van_b.ledger.calls() == []


def test_no_compensation_past_resend_within_even_if_the_sweep_is_late(paired):
    world = paired({"resend_within": "5m"})
    world.report("t", alternate_requests=ALTERNATE)
    world.clock.time += timedelta(minutes=6)

    world.callback("t", "FAILED", code="91")

    assert [each.state for each in world.payment("t").transactions] == ["FAILED"]


def test_no_compensation_when_someone_else_reversed_what_we_meant_to_give_up(paired):
    world = paired({"give_up_within": "1h", "has_inquiry": False, "mode": "paused"})
    world.report("t", alternate_requests=ALTERNATE)
    world.run(minutes=9)
    assert world.transaction("t").reversal_reason == "give_up"

    world.callback("t", "REVERSED")

    assert [each.state for each in world.payment("t").transactions] == ["REVERSED"]


def test_a_failed_compensation_is_an_emergency_at_once(paired):
    world = paired()
    world.seed("p:1", status="FAILED", code="91")
    world.script("p:2", "van_b", decline="05")
    world.report("p:1", payment_id="p", alternate_requests=ALTERNATE)
    world.run(seconds=0)

    assert world.cases() == [("p:2", "compensation_failed")]
    assert world.payment("p").state == "failed"


def test_a_compensation_is_withdrawn_if_the_original_succeeds_before_it_leaves(paired):
    world = paired()
    world.report("p:1", payment_id="p", alternate_requests=ALTERNATE)
    world.callback("p:1", "FAILED", code="91")
    world.callback("p:1", "SUCCESS")

    world.run(hours=1)

    assert (world.state("p:2"), world.transaction("p:2").code) == ("FAILED", "not_sent")
    assert world.van_b.ledger.calls() == []


@pytest.mark.parametrize("honours_keys", [True, False])
def test_a_worker_frozen_on_a_compensation_makes_one_payment(paired, honours_keys):
    world = paired(van_b={"idempotency_window": "24h"} if honours_keys else {})
    world.van_b.configure({"key_lifetime_seconds": DAY if honours_keys else 0})
    world.report("p:1", payment_id="p", alternate_requests=ALTERNATE)
    world.callback("p:1", "FAILED", code="91")
    frozen = world.claim("van_b")
    world.core.redis.client.flushall()

    world.run(minutes=5)
    world.record(world.call(frozen))
    world.run(hours=1)

    assert world.van_b.ledger.calls("p:2")[0].kind == "inquiry"
    assert (world.state("p:2"), world.van_b.ledger.standing("p:2")) == ("SUCCESS", 1)


def test_an_operators_failure_of_a_transfer_compensates_nothing_and_is_rechecked(paired):
    world = paired()
    world.report("t", kind="transfer", alternate_requests=ALTERNATE)
    operators.resolve(world.core, ["t"], State.FAILED, "oncall", "the bank says no")
    world.seed("t", kind="transfer", at=world.seconds + 3500)

    world.run(hours=2)

    assert world.van_b.ledger.calls() == []
    assert world.state("t") == "SUCCESS"
    assert ("t", "operator_overruled") in world.cases()


def renewal(world, payment_id="r", **fields):
    world.report(f"{payment_id}:1", payment_id=payment_id, renewal=True, request={"card": "tok"}, **fields)
    world.callback(f"{payment_id}:1", "FAILED", code="51")


def sends(world):
    return [round(call.at - world.started_at.timestamp()) for call in world.van_a.ledger.calls(kind="send")]


def test_a_renewal_is_tried_after_one_three_and_seven_days_and_no_more(world):
    for number in (2, 3, 4):
        world.script(f"r:{number}", decline="51")
    renewal(world)
    assert (world.payment("r").state, world.payment("r").next_action) == ("open", "wait")

    world.run(days=60)

    assert sends(world) == [1 * DAY, 4 * DAY, 11 * DAY]
    assert world.events()[-1] == "payment.failed"


def test_the_issuers_advice_overrides_the_schedule_and_a_hard_decline_ends_it(world):
    world.script("r:2", decline="51", advice_code="30")
    world.script("r:3", decline="51", advice_code="21")
    renewal(world)

    world.run(days=60)

    assert sends(world) == [1 * DAY, 11 * DAY]
    assert world.events()[-1] == "payment.needs_new_method"


def test_a_cancel_ends_a_renewal(world):
    renewal(world)
    world.api.post("/v1/payments/r/cancel")
    world.run(days=30)

    assert sends(world) == []


def test_renewals_of_one_merchant_share_a_stable_delay(world):
    renewal(world, "a", merchant_id="m1")
    renewal(world, "b", merchant_id="m1")
    world.run(days=2)

    first, second = sends(world)
    assert DAY < first == second <= DAY + 300


def test_many_renewals_on_one_card_together_keep_the_schemes_limits(world):
    for payment in range(8):
        for number in (2, 3, 4):
            world.script(f"r{payment}:{number}", decline="51")
        renewal(world, f"r{payment}", method_fingerprint="card-1")

    world.run(days=100)

    times = [0] * 8 + sends(world)
    assert len(times) == 32
    for window, most in ((timedelta(days=1), 10), (timedelta(days=30), 15)):
        assert (
            max(sum(start <= at < start + window.total_seconds() for at in times) for start in times) <= most
        )
