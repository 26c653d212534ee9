"""Rule 6, and rule 7's tracking of reversals."""

from datetime import timedelta

import pytest

from payments_worker.domain.model import State
from payments_worker.domain.policy import Mode
from payments_worker.services.operating import operators

ALTERNATE = {"van_b": {"card": "tok"}}


def pay_twice(world, **fields):
    """Attempt 1 closes as no_record, attempt 2 is approved elsewhere, and then attempt 1 lands."""
    world.report("p:1", payment_id="p", **fields)
    world.run(minutes=10)
    world.seed("p:2", "van_b")
    world.tell("p:2", "SUCCESS", "van_b", payment_id="p")
    world.seed("p:1", **fields)
    world.callback("p:1", "SUCCESS")


def standing(world):
    return world.van_a.ledger.standing("p:1"), world.van_b.ledger.standing("p:2")


def test_a_late_duplicate_is_reversed_once_and_never_announced_as_a_success(world):
    pay_twice(world)
    world.callback("p:1", "SUCCESS")
    world.run(days=3)

    assert standing(world) == (0, 1)
    assert len(world.calls("p:1", "reversal")) == 1
    assert world.events("p:1") == ["checking", "failed", "reversing", "reversed"]
    assert world.cases() == [("p:1", "late_success")]
    assert world.payment("p").state == "authorised"


def test_a_late_success_that_is_the_only_one_stands(world):
    world.report("t")
    world.run(minutes=10)
    world.seed("t")
    world.run(hours=2)

    assert world.events("t") == ["checking", "failed", "succeeded"]
    assert world.cases() == [("t", "late_success")]


def test_under_reverse_the_late_attempt_goes_and_the_open_one_stands(make_world):
    world = make_world(providers={"van_a": {"late_success": "reverse"}})
    world.report("p:1", payment_id="p")
    world.run(minutes=10)
    world.attempt("p", provider="van_b")
    world.seed("p:1")
    world.callback("p:1", "SUCCESS")
    world.seed("p:2", "van_b")
    world.tell("p:2", "SUCCESS", "van_b")

    world.run(hours=1)

    assert standing(world) == (0, 1)
    assert world.payment("p").state == "authorised"


@pytest.mark.parametrize("when", ["before the report", "while unknown", "after the success"])
def test_a_cancelled_payments_success_is_reversed(world, when):
    world.seed("t")
    steps = [lambda: world.report("t"), lambda: world.run(seconds=1)]
    position = ["before the report", "while unknown", "after the success"].index(when)
    steps.insert(position, lambda: world.api.post("/v1/payments/t/cancel").raise_for_status())
    for step in steps:
        step()
    world.run(minutes=1)

    assert (world.van_a.ledger.standing("t"), world.payment("t").state) == (0, "cancelled")
    assert ("succeeded" in world.events("t")) == (when == "after the success")
    assert world.events("t")[-2:] == ["reversing", "reversed"]


@pytest.mark.parametrize(
    ("fault", "calls"),
    [("reply_lost", ["reversal", "inquiry"]), ("never_received", ["reversal", "inquiry", "reversal"])],
)
def test_an_unanswered_reversal_is_inquired_about_and_never_assumed(world, fault, calls):
    world.script("p:1", reversals=(fault,))
    pay_twice(world)
    world.run(seconds=1)
    assert world.state("p:1") == "SUCCESS"

    world.run(hours=1)

    assert [call.kind for call in world.van_a.ledger.calls("p:1")][5:] == calls
    assert (world.state("p:1"), standing(world)) == ("REVERSED", (0, 1))


def test_a_reversal_that_stays_unconfirmed_is_an_emergency_and_is_still_tried(world):
    world.script("p:1", reversals=("error",) * 6)
    pay_twice(world)
    world.run(minutes=11)
    assert ("p:1", "reversal_unconfirmed") in world.cases()

    world.run(hours=2)

    assert standing(world) == (0, 1)


def test_a_refused_reversal_is_an_emergency_and_a_redrive_tries_again(world):
    world.script("p:1", reversals=("refused",))
    pay_twice(world)
    world.run(hours=1)
    assert ("p:1", "reversal_refused") in world.cases()
    assert standing(world) == (1, 1)

    operators.redrive(world.core, ["p:1"], "oncall", "the provider has lifted the block")
    world.run(seconds=1)

    assert standing(world) == (0, 1)


def test_a_transfer_paid_twice_cannot_be_reversed_and_is_an_emergency(make_world):
    world = make_world(providers={"van_a": {"not_found_is_final": True}})
    pay_twice(world, kind="transfer")
    world.run(hours=1)

    assert world.calls("p:1", "reversal") == []
    assert ("p:1", "reversal_impossible") in world.cases()


def test_a_refund_is_never_a_duplicate_of_its_charge(world):
    world.seed("charge")
    world.seed("refund", kind="refund")
    world.report("charge", payment_id="p")
    fields = {"payment_id": "p", "kind": "refund", "original_transaction_id": "charge"}
    assert [world.report("refund", **fields).verdict for _ in range(2)] == ["accepted", "repeated"]

    world.run(hours=1)

    assert world.events("refund") == ["checking", "succeeded"]
    assert world.events("charge") == ["checking", "succeeded", "reversed"]
    assert world.calls("charge", "reversal") == world.calls("refund", "reversal") == []
    assert world.cases() == []


def test_an_operators_success_never_reverses_another_attempt(world):
    world.report("p:1", payment_id="p")
    operators.resolve(world.core, ["p:1"], State.SUCCESS, "oncall", "the customer says so")
    world.seed("p:2", "van_b")
    world.tell("p:2", "SUCCESS", "van_b", payment_id="p")

    world.run(minutes=30)

    assert standing(world) == (0, 1)
    assert world.cases() == [("p:2", "paid_twice")]


def test_a_duplicate_is_kept_if_its_twin_is_refunded_before_the_reversal_leaves(world):
    pay_twice(world)
    world.tell("p:2", "REVERSED", "van_b")

    world.run(hours=1)

    assert world.calls("p:1", "reversal") == []
    assert world.events("p:1")[-2:] == ["reversing", "succeeded"]


def test_in_observe_a_reversal_waits_with_a_case_until_the_provider_is_active(make_world):
    world = make_world(providers={"van_a": {"mode": "observe"}})
    pay_twice(world)
    world.run(minutes=15)
    assert standing(world) == (1, 1)
    assert world.cases() == [("p:1", "late_success"), ("p:1", "reversal_withheld")]

    operators.switch_mode(world.core, "van_a", Mode.ACTIVE, "oncall", "we trust it now")
    world.run(seconds=2)

    assert standing(world) == (0, 1)


def test_giving_up_reverses_once_the_inquiries_run_out_and_then_compensates(make_world):
    world = make_world(providers={"van_a": {"give_up_within": "1h", "compensate_with": ["van_b"]}})
    world.script("p:1", inquiries=("error",), repeat_last=True)
    world.seed("p:1")
    world.report("p:1", payment_id="p", alternate_requests=ALTERNATE)

    world.run(hours=1)

    assert world.calls("p:1", "reversal") == [world.calls("p:1", "inquiry")[4]]
    assert standing(world) == (0, 1)


def test_past_its_deadline_giving_up_is_left_to_a_person(make_world):
    world = make_world(providers={"van_a": {"give_up_within": "1h"}})
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t", sent_at=world.clock.time - timedelta(hours=2))

    world.run(hours=1)

    assert world.calls("t", "reversal") == []
    assert ("t", "reversal_impossible") in world.cases()
