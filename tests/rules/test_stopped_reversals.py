"""Reversals that are refused, lost or no longer right, and cancels that come first."""

import pytest

from payments_worker.domain.commands import Cancel
from payments_worker.domain.model import State
from payments_worker.services.operating import operators
from payments_worker.services.writing.apply import apply
from payments_worker.store import cases
from tests.rules.helpers import call_back


def test_the_reversal_of_a_success_found_long_after_giving_up_gets_its_own_time(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.script("t", inquiries=("error",) * 5)
    world.report("t")
    world.run(minutes=30)
    assert world.state("t") == "FAILED"

    world.seed("t")
    call_back(world, "t", "SUCCESS")
    world.run(seconds=1)

    assert (world.state("t"), world.cases()) == ("REVERSED", [("t", "late_success")])


def test_a_redriven_reversal_that_fails_again_has_a_case_again(world):
    world.script("t", reversals=("error",), repeat_last=True)
    world.seed("t")
    world.report("t")
    world.api.post("/v1/payments/t/cancel")
    world.run(minutes=11)
    (case,) = cases.list_open(world.core.database, most=10)
    cases.close(world.core.database, [case.id], "oncall", "the provider is back", world.clock.time)

    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(minutes=11)

    assert world.cases() == [("t", "reversal_unconfirmed")]


def test_a_refused_giving_up_does_not_commit_us_to_reversing_the_only_success(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.script("a", inquiries=("error",) * 9, reversals=("refused",))
    world.seed("a")
    world.report("a", payment_id="p")
    world.run(minutes=10)
    world.report("b", payment_id="p", provider="van_b")

    for transaction_id, status in (("b", "SUCCESS"), ("a", "SUCCESS"), ("b", "REVERSED")):
        call_back(world, transaction_id, status)
    world.run(minutes=10)

    assert world.van_a.ledger.standing("a") == 1


def lose_the_twin_after_a_reversal_has_left(world):
    world.script("b", reversals=("never_received",))
    for transaction_id in ("a", "b"):
        world.seed(transaction_id)
        world.report(transaction_id, payment_id="p")
        world.run(seconds=1)
    call_back(world, "a", "REVERSED")
    world.run(minutes=11)


def test_a_duplicates_reversal_is_not_repeated_once_its_twin_is_refunded(world):
    lose_the_twin_after_a_reversal_has_left(world)

    assert world.van_a.ledger.standing("b") == 1
    assert (world.events("b"), world.cases()) == (["checking", "reversing"], [("b", "reversal_unconfirmed")])


def test_an_operator_can_accept_a_success_whose_reversal_has_stopped(world):
    lose_the_twin_after_a_reversal_has_left(world)

    operators.resolve(world.core, ["b"], State.SUCCESS, "oncall", "the provider never got the reversal")

    assert (world.events("b")[-1], world.payment("p").state) == ("succeeded", "authorised")


def test_an_operator_cannot_accept_a_refused_reversal_of_a_cancelled_payment(world):
    world.script("t", reversals=("refused",))
    world.seed("t")
    world.report("t")
    world.api.post("/v1/payments/t/cancel")
    world.run(seconds=1)

    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "keep it")

    assert world.events("t") == ["checking", "reversing"]


@pytest.mark.parametrize(
    ("kind", "reason"), [("transfer", "reversal_impossible"), ("charge", "reversal_refused")]
)
def test_an_emergency_comes_back_when_the_resolution_that_closed_it_is_overruled(world, kind, reason):
    world.script("t", reversals=("refused",), repeat_last=True)
    world.seed("t", kind=kind)
    world.report("t", kind=kind)
    world.api.post("/v1/payments/t/cancel")
    world.run(seconds=1)
    operators.resolve(world.core, ["t"], State.REVERSED, "oncall", "the bank promised to send it back")
    assert world.cases() == []

    world.run(hours=2)

    assert ("t", reason) in world.cases()


def test_a_reversal_that_stands_in_for_an_inquiry_ends_at_the_horizon(with_van_a):
    world = with_van_a(has_inquiry=False, lookup_horizon="1h")
    world.script("t", reversals=("error",), repeat_last=True)
    world.report("t")
    call_back(world, "t", "SUCCESS")
    world.api.post("/v1/payments/t/cancel")

    world.run(days=1)

    assert world.transaction("t").next_action_at is None
    assert world.cases() == [("t", "reversal_unconfirmed")]


def test_a_refusal_after_a_reversal_whose_answer_was_lost_is_checked(world):
    world.script("t", reversals=("reset", "refused"), inquiries=("ok", "error"))
    world.seed("t")
    world.report("t")
    world.run(seconds=1)
    world.api.post("/v1/payments/t/cancel")

    world.run(minutes=5)

    assert len(world.calls("t", "reversal")) == 2
    assert (world.van_a.ledger.standing("t"), world.state("t")) == (0, "REVERSED")


@pytest.mark.parametrize("cancel_first", [True, False])
def test_the_gateways_own_success_is_reversed_though_we_know_only_the_cancel(world, cancel_first):
    world.seed("t")
    steps = [
        lambda: world.api.post("/v1/payments/p/cancel"),
        lambda: world.tell("t", "SUCCESS", payment_id="p"),
    ]

    for step in steps if cancel_first else reversed(steps):
        step()
        world.run(minutes=1)

    assert (world.van_a.ledger.standing("t"), world.events("t")) == (0, ["reversing", "reversed"])


def test_evidence_that_waited_for_a_cancel_is_applied_though_the_api_died(world):
    world.seed("t", kind="transfer")
    world.tell("t", "SUCCESS", payment_id="p", kind="transfer")
    world.run(minutes=1)

    apply(world.core, [Cancel("p")])
    world.run(seconds=1)

    assert (world.state("t"), world.cases()) == ("SUCCESS", [("t", "reversal_impossible")])


def test_a_success_is_not_announced_once_a_giving_up_may_have_landed(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.script("t", inquiries=("error",) * 9, reversals=("reset", "refused"))
    world.seed("t")
    world.report("t")
    world.run(minutes=11)
    assert len(world.calls("t", "reversal")) == 2

    call_back(world, "t", "SUCCESS")

    assert (world.van_a.ledger.standing("t"), world.events("t")[-1]) == (0, "reversing")
