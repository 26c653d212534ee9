"""Rules 16 and 18 to 20: moving money needs proof."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from payments_worker.domain.model import TRANSACTIONS_MAX, State
from payments_worker.sandbox.ledger import request_digest
from payments_worker.services.inbound import intake
from payments_worker.services.monitoring import conditions
from payments_worker.services.operating import operators
from payments_worker.services.vault import Vault
from payments_worker.services.work import holds

from .helpers import REQUEST, paid


def reversals(world):
    return [
        call.transaction_id
        for each in world.providers.values()
        for call in each.ledger.calls(kind="reversal")
    ]


def report_paid(world, reports):
    for name in reports:
        world.seed(name)
    intake.report_timeouts(world.core, [world.fields(name, **fields) for name, fields in reports.items()])
    world.run(seconds=1)


@pytest.mark.parametrize(
    ("payment_id", "first", "second"),
    [
        ("1001", {"merchant_id": "a"}, {"merchant_id": "b"}),
        ("1001", {"order_id": "a"}, {"order_id": "b"}),
        ("None", {}, {}),
    ],
)
def test_payments_that_only_share_an_id_are_not_reversed_even_by_its_cancel(world, payment_id, first, second):
    paid(world, "a", payment_id=payment_id, **first)
    paid(world, "b", payment_id=payment_id, **second)
    assert (world.cases(), world.events("b")[-1]) == ([("b", "paid_twice")], "succeeded")

    world.api.post(f"/v1/payments/{payment_id}/cancel")
    world.run(hours=1)
    assert reversals(world) == []


def test_a_second_success_of_another_amount_is_left_standing(world):
    paid(world, "a", payment_id="p")
    paid(world, "b", payment_id="p", amount_minor=1000)
    world.run(hours=1)
    assert (reversals(world), world.cases()) == ([], [("b", "paid_twice")])


def test_two_attempts_that_the_provider_knows_by_one_id_are_left_standing(with_van_a):
    world = with_van_a(has_inquiry=False)
    for name in "ab":
        world.report(name, payment_id="p")
        world.callback(name, "SUCCESS", provider_reference="one intent")
    world.run(hours=1)
    assert (reversals(world), world.cases()) == ([], [("b", "paid_twice")])


def test_a_hundred_merchants_under_one_payment_id_keep_their_money(world):
    report_paid(world, {f"t{each}": {"payment_id": "None", "merchant_id": f"m{each}"} for each in range(100)})
    world.run(hours=1)
    assert (reversals(world), len(world.cases())) == ([], 99)


def test_the_same_transaction_id_from_another_merchant_is_a_conflict(world):
    world.report("1001", merchant_id="a")
    assert world.report("1001", merchant_id="b").detail == "1001 is already recorded with another merchant_id"


def test_a_duplicate_waits_until_an_inquiry_has_just_confirmed_the_success_that_we_keep(world):
    paid(world, "p:1", payment_id="p")
    world.script("p:1", inquiries=("error",) * 3)
    paid(world, "p:2", "van_b", payment_id="p")
    world.run(minutes=2)
    assert reversals(world) == []

    world.run(minutes=3)
    assert world.calls("p:2", "reversal", "van_b") == world.calls("p:1", "inquiry")[-1:]


def test_a_confirmation_does_not_outlast_a_pause(world):
    paid(world, "p:1", payment_id="p")
    operators.switch_mode(world.core, "van_b", "paused", "oncall", None)
    world.seed("p:2", "van_b")
    world.report("p:2", provider="van_b", payment_id="p")
    world.callback("p:2", "SUCCESS", "van_b")
    world.run(minutes=6)

    world.van_a.befall("p:1", "bank_return", world.seconds)
    operators.switch_mode(world.core, "van_b", None, "oncall", None)
    world.run(minutes=1)

    assert (reversals(world), world.events("p:2")[-1]) == ([], "succeeded")


@pytest.mark.parametrize(
    "trouble",
    [
        lambda world: world.van_a.befall("p:1", "open_dispute", world.seconds),
        lambda world: world.van_a.befall("p:1", "refund", world.seconds, amount_minor=100),
        lambda world: world.van_a.configure({"lookup_blind": True}),
        lambda world: world.run(days=8),
    ],
    ids=["disputed", "partly refunded", "not found", "forgotten"],
)
def test_a_duplicate_of_a_doubtful_success_is_left_standing_with_a_case(world, trouble):
    paid(world, "p:1", payment_id="p")
    trouble(world)
    paid(world, "p:2", "van_b", payment_id="p")
    world.run(hours=1)

    assert reversals(world) == []
    assert ("p:2", "paid_twice") in world.cases()


def test_money_that_was_taken_is_not_given_up_for_a_hold(world):
    world.seed("p:1", captured=False)
    world.report("p:1", payment_id="p")
    world.run(seconds=1)
    paid(world, "p:2", payment_id="p")
    assert (reversals(world), world.cases()) == ([], [("p:2", "paid_twice")])


def test_a_disputed_duplicate_is_not_refunded_as_well(world):
    paid(world, "p:1", payment_id="p")
    world.seed("p:2")
    world.van_a.befall("p:2", "open_dispute", world.seconds)
    world.report("p:2", payment_id="p")
    world.run(hours=1)
    assert reversals(world) == []


def pay_twice(world, numbers):
    for attempt in (1, 2):
        report_paid(world, {f"p{each}:{attempt}": {"payment_id": f"p{each}"} for each in numbers})


def test_the_brake_holds_mass_reversal_until_an_operator_releases_it(world):
    pay_twice(world, range(60))
    world.run(hours=1)
    pay_twice(world, [60])
    paid(world, "cancelled")
    world.api.post("/v1/payments/cancelled/cancel")
    world.run(hours=1)

    assert len(reversals(world)) == 50 + 1
    (alarm,) = [each for each in conditions.holding(world.core, world.clock.time) if each.team == "emergency"]
    assert (alarm.rule, alarm.count, world.cases()) == ("brake", 11, [])

    assert holds.release(world.core, "van_a", "oncall", "they are real") == {"brake": 11}
    pay_twice(world, [61])
    assert [
        world.van_a.ledger.standing(f"p{each}:{attempt}") for each in range(62) for attempt in (1, 2)
    ] == [1, 0] * 62


def test_reversals_that_are_spread_out_never_meet_the_brake(make_world):
    world = make_world(brake={"reversals": 2})
    for start in (0, 2, 4):
        pay_twice(world, [start, start + 1])
        world.run(minutes=10)
    assert len(reversals(world)) == 6


def test_late_successes_meet_the_brake_too(make_world):
    world = make_world(brake={"reversals": 2}, providers={"van_a": {"late_success": "reverse"}})
    for name in "abc":
        world.report(name)
        world.tell(name, "FAILED", code="91")
        world.seed(name)
        world.tell(name, "SUCCESS")
    world.run(hours=1)
    assert (len(reversals(world)), [each.count for each in holds.lasting(world.core)]) == (2, [1])


def test_what_the_brake_holds_can_be_kept_or_cancelled(make_world):
    world = make_world(brake={"reversals": 1})
    pay_twice(world, range(3))
    operators.resolve(world.core, ["p1:2"], State.SUCCESS, "oncall", "two real orders")
    world.api.post("/v1/payments/p2/cancel")
    world.run(minutes=1)

    assert (sorted(reversals(world)), holds.lasting(world.core)) == (["p0:2", "p2:1", "p2:2"], [])
    assert world.events("p1:2")[-1] == "succeeded"


@pytest.mark.parametrize("timeout_type", ["read", "connection"])
def test_nothing_is_resent_under_a_key_that_we_only_guess(with_van_a, timeout_type):
    world = with_van_a(idempotency_window="24h")
    world.script("t", lookup_lag_seconds=120)
    world.seed("t", idempotency_key="none that we know")
    world.report("t", request=REQUEST, idempotency_key=None, timeout_type=timeout_type)
    world.run(minutes=10)

    assert (world.calls("t", "send"), world.van_a.ledger.standing("t"), world.state("t")) == (
        [],
        1,
        "SUCCESS",
    )


def declined_renewal(world, **fields):
    world.seed("sub:1", status="FAILED", code="51")
    receipt = world.report("sub:1", payment_id="sub", renewal=True, **{"request": REQUEST} | fields)
    world.run(seconds=1)
    return receipt


def test_a_renewal_inherits_nothing_that_names_the_attempt_before(with_van_a):
    world = with_van_a(shared_lookup_keys=["terminal"])
    request = {"card": "tok", "order": {"reference": "sub:1", "subscription": "sub"}}
    declined_renewal(world, request=request, lookup={"terminal": "7", "trace": "0001"})
    world.run(days=2)

    assert world.transaction("sub:2").lookup == {"terminal": "7"}
    (call,) = world.van_a.ledger.calls("sub:2", "send")
    assert call.request_digest == request_digest(
        {"card": "tok", "order": {"reference": "sub:2", "subscription": "sub"}}
    )


def test_a_renewal_that_could_not_be_asked_about_is_refused_by_name(with_van_a):
    inquiry = {"method": "GET", "path": "/transactions/{lookup.trace}"}
    world = with_van_a(inquiry=inquiry, send={"method": "POST", "path": "/transactions/{transaction_id}"})
    receipt = declined_renewal(world, lookup={"trace": "sub:1"})
    assert receipt.verdict == "invalid"
    assert receipt.detail.startswith("renewal: van_a could not be asked about a new attempt")


def test_a_renewal_waits_for_its_key_and_spends_no_attempt(world):
    declined_renewal(world)
    with_key = world.core
    world.core = replace(with_key, vault=Vault(["a new key, and the old one gone"]))
    world.clock.time += timedelta(days=12)
    world.run(minutes=2)

    assert (world.cases(), len(world.payment("sub").transactions)) == ([("sub:1", "secret_key_missing")], 1)
    assert with_key.vault.key_ids[0] in world.api.get("/v1/cases").json()["cases"][0]["detail"]
    assert world.payment("sub").next_action == "wait"

    world.core = with_key
    world.run(minutes=1)
    assert (world.van_a.ledger.standing("sub:2"), world.cases()) == (1, [])


def test_a_resend_that_cannot_be_decrypted_commits_no_intent(with_van_a):
    world = with_van_a(idempotency_window="24h")
    world.report("t", request=REQUEST, timeout_type="connection")
    world.core = replace(world.core, vault=Vault(["another key"]))
    world.run(minutes=1)

    assert "intent" not in [each.action for each in world.transaction("t").history]
    assert world.cases() == [("t", "secret_key_missing")]


@pytest.mark.parametrize("since", ["another has paid", "it has timed out", "it was cancelled"])
def test_a_replayed_key_is_refused_once_sending_is_no_longer_safe(world, since):
    first = {"Idempotency-Key": "click-1"}
    assert [world.attempt("p", first, provider="van_a").status_code for _ in range(2)] == [201, 201]
    if since == "another has paid":
        world.tell("p:1", "FAILED", code="91")
        world.attempt("p", provider="van_a")
        world.tell("p:2", "SUCCESS")
    elif since == "it has timed out":
        world.report("p:1")
    else:
        world.api.post("/v1/payments/p/cancel")

    assert world.attempt("p", first, provider="van_a").status_code == 409


def resolve(world, state, actor, version):
    (result,) = operators.resolve(world.core, ["t"], state, actor, "by phone", versions={"t": version})
    return result


def test_the_second_of_two_operators_is_left_alone_and_told_who_acted(world):
    world.report("t")
    shown = world.transaction("t").version
    world.run(minutes=1)

    assert resolve(world, State.FAILED, "kim", shown).outcome == "applied"
    second = resolve(world, State.SUCCESS, "lee", shown)

    assert (second.outcome, second.detail) == ("conflict", "left alone: kim has resolved it as FAILED")
    assert world.events("t") == ["checking", "failed"]


def test_a_resolution_does_not_close_a_case_that_came_after_its_preview(world):
    world.report("t")
    shown = world.transaction("t").version
    world.callback("t", "SUCCESS", amount_minor=9900)

    assert resolve(world, State.FAILED, "kim", shown).outcome == "conflict"
    assert (world.state("t"), world.cases()) == ("TIMEOUT", [("t", "amount_mismatch")])


def test_an_amount_that_changed_after_the_preview_stops_a_resolution(world):
    world.report("t")
    world.callback("t", "SUCCESS", amount_minor=600)
    shown = world.transaction("t").version
    world.callback("t", "REVERSED", amount_minor=100)

    assert resolve(world, State.SUCCESS, "kim", shown).outcome == "conflict"


def test_reversing_what_an_operator_rightly_called_a_success_overrules_nobody(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.seed("t")
    world.report("t", payment_id="p")
    paid(world, "p:2", payment_id="p")
    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "it is in the portal")
    world.run(minutes=1)

    assert (world.state("t"), world.van_a.ledger.standing("t"), world.cases()) == ("REVERSED", 0, [])


def test_reports_past_the_limit_for_one_payment_are_refused_by_name(world):
    reports = [world.fields(f"t{each}", payment_id="p") for each in range(800)]
    receipts = intake.report_timeouts(world.core, reports)

    assert [each.verdict for each in receipts] == ["accepted"] * TRANSACTIONS_MAX + ["invalid"] * 550
    assert receipts[-1].detail.startswith("payment_id: p has 250 transactions already")
    assert json.loads(world.api.get("/v1/payments/p").text)["state"] == "blocked"
