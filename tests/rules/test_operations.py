"""Rule 14: a capture, void or refund is no attempt."""

import pytest

from payments_worker.domain.model import State
from payments_worker.services.operating import operators

from .helpers import REQUEST, amounts, ledger_amounts, paid


def operate(world, name, kind, amount_minor=4990, *, arrives=True, **seed):
    fields = {"kind": kind, "amount_minor": amount_minor, "original_transaction_id": "p:1"}
    if arrives:
        world.seed(name, **fields, **seed)
    return world.report(name, payment_id="p", **fields)


@pytest.mark.parametrize("first", ["charge", "capture"])
def test_an_authorisation_and_its_capture_both_stand(world, first):
    world.seed("p:1", captured=False)
    steps = [lambda: world.report("p:1", payment_id="p"), lambda: operate(world, "c1", "capture", 3000)]
    for step in steps if first == "charge" else reversed(steps):
        assert step().verdict == "accepted"
        world.run(days=5)

    assert amounts(world, "p:1") == ledger_amounts(world, "p:1") == ("SUCCESS", 3000, 0)
    assert world.transaction("p:1").captured is True
    assert world.events("c1") == ["checking", "succeeded"]
    assert (world.van_a.ledger.calls(kind="reversal"), world.cases()) == ([], [])
    assert [each.transaction_id for each in world.payment("p").transactions] == ["p:1"]


@pytest.mark.parametrize("kind", ["capture", "void"])
@pytest.mark.parametrize(("fate", "code"), [({"arrives": False}, "no_record"), ({"status": "FAILED"}, "05")])
def test_a_capture_or_void_that_fails_invites_no_new_charge(with_van_a, kind, fate, code):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("p:1", captured=False)
    world.report("p:1", payment_id="p")
    fields = {"kind": kind, "original_transaction_id": "p:1"}
    if "status" in fate:
        world.seed("o1", **fields, **fate)
    world.report("o1", payment_id="p", alternate_requests={"van_b": REQUEST}, **fields)
    world.run(hours=1)

    assert (world.state("o1"), world.transaction("o1").code) == ("FAILED", code)
    assert (world.payment("o1").next_action, world.payment("p").state) == ("none", "authorised")
    assert (world.van_b.ledger.calls(), world.cases()) == ([], [])
    assert amounts(world, "p:1") == ("SUCCESS", 4990, 0)


def test_a_void_releases_its_hold_and_one_after_a_capture_returns_nothing(world):
    world.seed("p:1", captured=False)
    world.report("p:1", payment_id="p")
    world.run(seconds=1)
    operate(world, "v1", "void", 990)
    world.run(seconds=1)
    assert amounts(world, "p:1") == ("SUCCESS", 4990, 990)

    operate(world, "c1", "capture", 4000)
    world.run(seconds=1)
    _, paid_minor, returned_minor = amounts(world, "p:1")
    assert paid_minor - returned_minor == world.van_a.ledger.amounts("p:1").standing_minor == 4000


def test_evidence_of_a_refund_leaves_the_charge_of_its_payment_untouched(world):
    world.script("p:1", lookup_lag_seconds=100)
    world.seed("p:1")
    world.report("p:1", payment_id="p")

    assert world.tell("r1", "SUCCESS", payment_id="p", kind="refund").json()["applied"] is False
    assert world.tell("p:1", "SUCCESS", kind="refund").status_code == 409
    assert world.state("p:1") == "TIMEOUT"

    world.run(hours=1)
    assert (world.events("p:1"), world.van_a.ledger.standing("p:1")) == (["checking", "succeeded"], 1)
    assert world.transaction("r1") is None


def test_a_reply_about_another_kind_is_no_answer(world):
    world.seed("t", kind="refund")
    world.report("t")
    world.run(minutes=1)
    assert world.state("t") == "TIMEOUT"


def test_refunds_of_a_charge_that_never_timed_out_say_nothing_of_its_payment(world):
    world.seed("p:1")
    operate(world, "r1", "refund", 1000)
    operate(world, "r2", "refund", 1000)
    operate(world, "r3", "refund", 4000)
    world.run(hours=1)

    assert [world.state(each) for each in ("r1", "r2", "r3")] == ["SUCCESS", "SUCCESS", "FAILED"]
    assert world.cases() == []
    assert not any(each.startswith("payment.") for each in world.events())
    assert world.api.get("/v1/payments/p").status_code == 404

    paid(world, "p:2", payment_id="p")
    paid(world, "p:3", payment_id="p")
    assert [world.van_a.ledger.standing(each) for each in ("p:2", "p:3")] == [1, 0]


def test_a_refund_that_was_opened_under_its_charges_payment_has_no_say_in_it(world):
    refund = world.attempt("p", kind="refund", provider="van_a").json()["transaction_id"]
    world.tell(refund, "SUCCESS")

    paid(world, "c1", payment_id="p")
    paid(world, "c2", payment_id="p")

    assert [world.van_a.ledger.standing(each) for each in ("c1", "c2")] == [1, 0]
    assert world.cases() == []


def test_refunds_count_in_their_charge_once_beside_the_providers_own_total(world):
    paid(world, "p:1", payment_id="p")
    operate(world, "r1", "refund", 1000)
    operate(world, "r2", "refund", 1000)
    world.run(minutes=1)
    world.callback("p:1", "SUCCESS", returned_minor=2000)

    assert amounts(world, "p:1") == ledger_amounts(world, "p:1") == ("SUCCESS", 4990, 2000)
    assert world.cases() == []


def test_a_refund_that_the_provider_also_announces_counts_once(world):
    paid(world, "p:1", payment_id="p")
    operate(world, "r1", "refund", 3000)
    world.run(minutes=1)
    world.callback("p:1", "REVERSED", amount_minor=3000)

    assert amounts(world, "p:1") == ledger_amounts(world, "p:1") == ("SUCCESS", 4990, 3000)


def test_a_refund_that_turns_out_to_have_failed_is_taken_out_of_its_charge(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("p:1", payment_id="p")
    world.callback("p:1", "SUCCESS")
    operate(world, "r1", "refund", 1000, arrives=False)
    operators.resolve(world.core, ["r1"], State.SUCCESS, "oncall", "a guess")
    world.run(seconds=1)
    assert amounts(world, "p:1") == ("SUCCESS", 4990, 1000)

    world.callback("r1", "FAILED")
    world.run(seconds=1)

    assert amounts(world, "p:1") == ("SUCCESS", 4990, 0)
    assert world.cases() == [("r1", "operator_overruled"), ("p:1", "movement_undone")]


def test_a_hard_decline_of_a_refund_does_not_bar_its_card(world):
    world.report("r1", kind="refund", method_fingerprint="card-1")
    world.tell("r1", "FAILED", decline_class="hard")
    assert world.attempt("p").status_code == 201


def test_a_late_refund_is_never_reversed(with_van_a):
    world = with_van_a(late_success="reverse")
    world.report("r1", kind="refund")
    world.tell("r1", "FAILED", code="91")
    world.tell("r1", "SUCCESS")
    assert world.cases() == [("r1", "late_success")]
