"""Rule 13: state and amounts follow from the provider's books."""

from itertools import permutations

import pytest

from payments_worker.domain.commands import Cancel, Settle, Unsettle
from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source, State
from payments_worker.domain.settlement.rows import Effect, Row
from payments_worker.services.inbound import evidence
from payments_worker.services.operating import operators
from payments_worker.services.writing.apply import apply

from .helpers import amounts, last_event, ledger_amounts, paid


def hear(world, transaction_id, *answers):
    for answer in answers:
        evidence.receive(world.core, [Evidence(transaction_id, Source.CALLBACK, answer)])


def approve_twice(world):
    """Gives the provider's ids of the two executions."""
    world.seed("t", idempotency_key="first")
    world.seed("t", idempotency_key="second")
    world.report("t")
    references = [each.provider_reference for each in world.van_a.ledger.executions("t")]
    for reference in references:
        world.callback("t", "SUCCESS", provider_reference=reference)
    return references


@pytest.mark.parametrize("said", [{"amount_minor": 100}, {"returned_minor": 100}])
def test_a_part_that_goes_back_leaves_a_success(world, said):
    paid(world, "t")
    for _ in range(2):
        world.callback("t", "REVERSED", **said)

    assert amounts(world, "t") == ("SUCCESS", 4990, 100)
    assert world.events("t") == ["checking", "succeeded", "partly_returned"]
    assert (last_event(world, "t")["paid_minor"], last_event(world, "t")["returned_minor"]) == (4990, 100)
    assert world.cases() == []


def test_parts_that_add_up_to_all_of_it_reverse_it(world):
    paid(world, "t")
    for amount_minor in (1000, 3990):
        world.van_a.befall("t", "refund", world.seconds, amount_minor=amount_minor)
        world.callback("t", "REVERSED", amount_minor=amount_minor)
    world.run(hours=1)

    assert amounts(world, "t") == ledger_amounts(world, "t") == ("REVERSED", 4990, 4990)
    assert world.cases() == []


@pytest.mark.parametrize("is_announced", [True, False], ids=["by callback", "in silence"])
def test_a_card_payment_stands_after_the_bank_has_returned_the_debit(world, is_announced):
    paid(world, "p:1", payment_id="p")
    world.van_a.befall("p:1", "bank_return", world.seconds)
    if is_announced:
        world.callback("p:1", "RETURNED")
        assert world.payment("p").next_action == "ask_for_new_method"
    world.run(minutes=1)

    paid(world, "p:2", "van_b", payment_id="p")
    world.run(hours=1)

    assert amounts(world, "p:1") == ledger_amounts(world, "p:1") == ("REVERSED", 4990, 4990)
    assert last_event(world, "p:1")["reversal_reason"] == "returned"
    assert world.cases() == [("p:1", "returned")]
    assert (world.van_b.ledger.standing("p:2"), world.events("p:2")[-1]) == (1, "succeeded")
    assert world.payment("p").state == "authorised"


def test_the_gate_opens_again_after_a_return(world):
    paid(world, "p:1", payment_id="p", method_fingerprint="debit")
    world.callback("p:1", "RETURNED")
    assert world.attempt("p", method_fingerprint="debit").status_code == 409
    assert world.attempt("p", method_fingerprint="card").status_code == 201


@pytest.mark.parametrize(
    ("said", "reason"),
    [("processing", "contested"), ("not_found", "contested"), ("failed", "failed_after_success")],
)
def test_a_success_that_a_later_inquiry_does_not_confirm_is_contested_until_one_does(world, said, reason):
    paid(world, "t")
    world.script("t", inquiries=(said,))
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(seconds=1)

    assert (world.state("t"), world.transaction("t").contested) == ("SUCCESS", True)
    assert world.cases() == [("t", reason)]

    world.run(minutes=1)
    assert world.events("t") == ["checking", "succeeded", "contested", "confirmed"]
    assert world.cases() == []


@pytest.mark.parametrize("said", ["processing", "failed"])
def test_an_inquiry_that_began_before_a_success_contests_nothing(world, said):
    world.script("t", inquiries=(said,))
    world.seed("t")
    world.report("t")
    called = world.call(world.claim())
    world.callback("t", "SUCCESS")
    world.record(called)
    world.run(hours=1)

    assert world.events("t") == ["checking", "succeeded"]


def test_a_look_up_that_lags_behind_a_callback_contests_nothing(world):
    world.script("t", lookup_lag_seconds=60)
    world.seed("t")
    world.report("t")
    world.callback("t", "SUCCESS")
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(hours=1)

    assert len(world.calls("t", "inquiry")) == 2
    assert world.events("t") == ["checking", "succeeded"]


@pytest.mark.parametrize(
    ("end", "expected", "cases"),
    [("win_dispute", ("SUCCESS", 4990, 0), []), ("lose_dispute", ("REVERSED", 4990, 4990), ["returned"])],
)
def test_a_dispute_contests_a_success_until_it_ends(world, end, expected, cases):
    paid(world, "t")
    for incident, open_cases in (("open_dispute", ["contested"]), (end, cases)):
        world.van_a.befall("t", incident, world.seconds)
        operators.redrive(world.core, ["t"], "oncall", None)
        world.run(seconds=1)
        assert [reason for _, reason in world.cases()] == open_cases

    assert amounts(world, "t") == ledger_amounts(world, "t") == expected


def test_two_approvals_are_a_double_charge_until_one_is_gone(world):
    first, second = approve_twice(world)
    world.run(hours=1)
    assert amounts(world, "t") == ("SUCCESS", 9980, 0)
    assert world.cases() == [("t", "duplicate")]
    assert world.calls("t", "reversal") == []

    world.van_a.befall("t", "refund", world.seconds, provider_reference=second)
    world.callback("t", "REVERSED", provider_reference=second)
    world.run(hours=1)

    assert amounts(world, "t") == ledger_amounts(world, "t") == ("SUCCESS", 9980, 4990)
    assert (world.transaction("t").provider_reference, world.cases()) == (first, [])
    assert "reversed" not in world.events("t")


def test_where_the_adapter_vouches_the_second_approval_alone_is_reversed(with_van_a):
    world = with_van_a(separate_references=True)
    approve_twice(world)
    world.run(hours=1)

    assert [each.status for each in world.van_a.ledger.executions("t")] == ["SUCCESS", "REVERSED"]
    assert amounts(world, "t") == ("SUCCESS", 9980, 4990)
    assert (world.cases(), world.payment("t").state) == ([], "authorised")


@pytest.mark.parametrize("separate", [True, False])
def test_a_cancel_undoes_every_execution(with_van_a, separate):
    world = with_van_a(separate_references=separate)
    approve_twice(world)
    world.api.post("/v1/payments/t/cancel")
    world.run(hours=1)

    assert amounts(world, "t") == ledger_amounts(world, "t") == ("REVERSED", 9980, 9980)
    assert world.cases() == []


def test_an_operator_can_say_that_two_ids_are_one_payment(world):
    approve_twice(world)
    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "one payment", paid_minor=4990)
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(hours=1)

    assert (amounts(world, "t"), world.cases()) == (("SUCCESS", 4990, 0), [])


def test_after_a_refusal_the_approval_is_what_we_keep_and_reverse(with_van_a):
    world = with_van_a(separate_references=True)
    world.seed("t", idempotency_key="first", status="FAILED")
    world.report("t")
    world.run(seconds=1)
    world.seed("t", idempotency_key="second")
    approval = world.van_a.ledger.executions("t")[1].provider_reference
    world.callback("t", "SUCCESS", provider_reference=approval)
    assert last_event(world, "t")["provider_reference"] == approval

    world.api.post("/v1/payments/t/cancel")
    world.run(minutes=1)
    assert world.van_a.ledger.standing("t") == 0


def test_a_cancel_under_an_id_that_was_never_approved_reverses_nothing_unasked(world):
    paid(world, "t")
    world.callback("t", "REVERSED", provider_reference="another")
    assert (world.state("t"), world.cases()) == ("SUCCESS", [("t", "contested")])

    world.run(seconds=1)
    assert (amounts(world, "t"), world.cases()) == (("SUCCESS", 4990, 0), [])


def test_a_resolution_takes_the_amount_that_was_approved(world):
    world.seed("t", amount_minor=600)
    world.report("t", amount_minor=1000)
    world.run(seconds=1)
    assert (amounts(world, "t"), world.cases()) == (("TIMEOUT", 600, 0), [("t", "amount_mismatch")])

    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "a partial approval")
    world.run(days=4)

    assert (last_event(world, "t")["amount_minor"], last_event(world, "t")["paid_minor"]) == (1000, 600)
    assert (world.events("t"), world.cases()) == (["checking", "succeeded"], [])

    world.callback("t", "REVERSED", amount_minor=600)
    assert amounts(world, "t") == ("REVERSED", 600, 600)


@pytest.mark.parametrize(("policy", "state"), [("accept", "SUCCESS"), ("reverse", "REVERSED")])
def test_a_success_is_late_whatever_came_between(with_van_a, policy, state):
    world = with_van_a(late_success=policy)
    world.report("t")
    world.run(minutes=10)
    world.seed("t", status="PROCESSING")
    world.callback("t", "PROCESSING")
    world.van_a.finish("t", world.seconds)
    world.run(minutes=5)

    assert world.events("t")[:3] == ["checking", "failed", "checking"]
    assert (world.van_a.ledger.status("t"), world.cases()) == (state, [("t", "late_success")])


def test_events_tell_held_from_taken(world):
    world.seed("t", captured=False)
    world.report("t")
    world.run(seconds=1)
    assert (last_event(world, "t")["captured"], last_event(world, "t")["paid_minor"]) == (False, 4990)

    world.callback("t", "SUCCESS", amount_minor=3000, captured=True)

    assert world.events("t") == ["checking", "succeeded", "captured"]
    assert (last_event(world, "t")["captured"], last_event(world, "t")["paid_minor"]) == (True, 3000)
    assert world.cases() == []


def test_a_refund_that_fails_counts_again_and_opens_a_case(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    refund = {"amount_minor": 4990, "currency": "EUR", "movement_id": "re_1"}
    hear(world, "t", Answer(Status.SUCCESS, 4990, "EUR"), Answer(Status.REVERSED, **refund))
    hear(world, "t", Answer(Status.REVERSED, **refund, undone=True), Answer(Status.REVERSED, **refund))

    assert world.events("t") == ["checking", "succeeded", "reversed", "succeeded"]
    assert (amounts(world, "t"), world.cases()) == (("SUCCESS", 4990, 0), [("t", "movement_undone")])


def test_an_inquiry_that_shows_less_gone_back_changes_no_amount_and_opens_a_case(world):
    paid(world, "t")
    world.callback("t", "RETURNED")
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(seconds=1)
    assert world.state("t") == "REVERSED"
    assert ("t", "movement_undone") in world.cases()

    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "we won the dispute")
    assert (amounts(world, "t"), world.cases()) == (("SUCCESS", 4990, 0), [])


def of(reference, status, amount_minor=4990, **fields):
    return Answer(status, amount_minor, "EUR", reference, **fields)


NEWS = {
    "two approvals, one cancelled": (
        [of("A", Status.SUCCESS), of("B", Status.SUCCESS), of("B", Status.REVERSED)],
        ("SUCCESS", 9980, 4990),
    ),
    "a refusal and an approval": (
        [of("A", Status.PROCESSING), of("A", Status.FAILED), of("B", Status.SUCCESS)],
        ("SUCCESS", 4990, 0),
    ),
    "a hold, captured in part and refunded in parts": (
        [
            of("A", Status.SUCCESS, captured=False),
            of("A", Status.SUCCESS, 3000, captured=True),
            of("A", Status.REVERSED, 100, movement_id="r1"),
            of(None, Status.REVERSED, 100, movement_id="r2"),
        ],
        ("SUCCESS", 3000, 200),
    ),
    "totals, and a return of the rest": (
        [
            of("A", Status.SUCCESS, returned_minor=100),
            of("A", Status.SUCCESS, returned_minor=300),
            of("A", Status.RETURNED, returned_minor=4990),
        ],
        ("REVERSED", 4990, 4990),
    ),
}


@pytest.mark.parametrize("story", NEWS)
def test_the_order_of_arrival_does_not_matter_and_the_same_news_counts_once(with_van_a, story):
    world, (answers, expected) = with_van_a(has_inquiry=False), NEWS[story]
    for number, order in enumerate(permutations(answers)):
        world.report(f"t{number}")
        hear(world, f"t{number}", *order, order[0])
        found = world.transaction(f"t{number}")
        assert (amounts(world, f"t{number}"), found.contested) == (expected, False), order


def test_a_callback_that_shows_less_gone_back_is_looked_into(world):
    paid(world, "t")
    world.van_a.befall("t", "refund", world.seconds, amount_minor=100)
    world.callback("t", "SUCCESS", returned_minor=100)
    world.van_a.befall("t", "fail_refund", world.seconds)
    world.callback("t", "SUCCESS", returned_minor=0)
    world.run(seconds=1)

    assert world.cases() == [("t", "movement_undone")]


def test_a_capture_in_part_counts_after_an_operator_has_resolved_the_hold(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "the desk sees the hold")
    world.report("c", kind="capture", original_transaction_id="t", amount_minor=3000)
    world.callback("c", "SUCCESS", amount_minor=3000)
    world.run(seconds=1)

    assert amounts(world, "t") == ("SUCCESS", 3000, 0)


def test_a_row_in_the_wrong_units_is_corrected_by_one_that_we_already_had(world):
    paid(world, "t")
    for run, amount_minor in enumerate((4990, 499_000, 4990), start=1):
        apply(world.core, [Settle("t", run, "report.csv", [Row(2, Effect.SUCCESS, amount_minor, "EUR")])])

    assert (world.transaction("t").contested, world.cases()) == (False, [])


def settle(world, transaction_id, *effects):
    rows = [Row(line, effect, 4990, "EUR") for line, effect in enumerate(effects, start=2)]
    apply(world.core, [Settle(transaction_id, 1, "report.csv", rows)])


def test_a_refund_that_only_a_report_showed_gets_a_case_when_it_fails(world):
    paid(world, "t")
    settle(world, "t", Effect.SUCCESS, Effect.REVERSED)
    world.callback("t", "SUCCESS", returned_minor=0)
    world.run(minutes=1)
    assert world.cases() == [("t", "movement_undone")]


def test_a_lost_dispute_leaves_a_second_payment_that_only_a_report_shows(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    world.callback("t", "SUCCESS", provider_reference="A")
    settle(world, "t", Effect.SUCCESS, Effect.SUCCESS)
    world.callback("t", "RETURNED", provider_reference="A")
    assert amounts(world, "t") == ("SUCCESS", 9980, 4990)


def test_a_part_goes_back_from_a_success_that_only_a_report_shows(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    settle(world, "t", Effect.SUCCESS)
    world.callback("t", "REVERSED", amount_minor=100)

    assert amounts(world, "t") == ("SUCCESS", 4990, 100)


@pytest.mark.parametrize(("approved", "is_contested"), [("A", True), ("B", False)])
def test_a_refusal_contests_a_listed_success_only_if_it_was_of_that_one(with_van_a, approved, is_contested):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    settle(world, "t", Effect.SUCCESS)
    world.callback("t", "FAILED", provider_reference="A")
    world.callback("t", "SUCCESS", provider_reference=approved)

    assert world.transaction("t").contested is bool(world.cases()) is is_contested


def test_a_refund_that_came_back_on_the_same_day_is_no_success(world):
    world.report("r", kind="refund")
    settle(world, "r", Effect.REFUND, Effect.REFUND_RETURNED)

    assert world.events("r") == ["checking", "failed"]


def test_what_only_a_wrong_report_showed_closes_as_not_found_once_that_is_undone(world):
    world.report("t")
    settle(world, "t", Effect.SUCCESS)
    world.run(minutes=8)
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(seconds=1)
    assert world.transaction("t").contested

    apply(world.core, [Unsettle("t", 1, "oncall", "the wrong file")])
    world.run(minutes=10)
    assert (world.state("t"), world.cases()) == ("FAILED", [])


def test_a_reversal_keeps_its_amounts_when_the_report_that_showed_the_success_is_undone(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.seed("t")
    world.report("t")
    settle(world, "t", Effect.SUCCESS)
    apply(world.core, [Cancel("t")])
    world.run(seconds=1)
    apply(world.core, [Unsettle("t", 1, "oncall", "the wrong file")])

    assert amounts(world, "t") == ledger_amounts(world, "t") == ("REVERSED", 4990, 4990)
